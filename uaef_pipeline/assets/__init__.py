"""The pipeline as Dagster sees it. An asset is a few lines that call a stage."""

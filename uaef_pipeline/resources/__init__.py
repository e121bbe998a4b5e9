"""What the assets need from Dagster: the project as a resource, and the project's Dagster instance."""

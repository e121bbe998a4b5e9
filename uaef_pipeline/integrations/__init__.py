"""Other evaluators as metrics, and these metrics as an evaluator for others."""

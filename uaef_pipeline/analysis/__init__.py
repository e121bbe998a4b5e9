"""Statistics: summaries of one run, and comparisons between runs."""

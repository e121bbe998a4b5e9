"""The metrics, one file a dimension, and the rules for applying them to a conversation."""

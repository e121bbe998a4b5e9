"""Explains and checks stored runs. Nothing here changes the store."""

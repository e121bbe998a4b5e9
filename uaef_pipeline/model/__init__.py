"""The data that every other package passes around. Nothing here does I/O."""

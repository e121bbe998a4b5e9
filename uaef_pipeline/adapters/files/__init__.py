"""From paths to pieces: finding files, cutting them into records, and joining the parts of conversations."""

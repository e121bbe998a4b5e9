"""What the commands do, as functions. The CLI and the web app call these and add only presentation."""

"""The web app: pages rendered on the server, and a JSON API that does all that they do."""

"""What people read: HTML reports, Markdown and JUnit for CI, and the pieces that the web app shares with them."""

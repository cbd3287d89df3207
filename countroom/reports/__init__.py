"""What the commands, the API and the dashboard show, as plain data."""

"""What to send. Pure: no file, no connection, and time is an argument."""

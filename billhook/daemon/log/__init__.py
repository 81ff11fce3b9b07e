"""What the log's entries hold."""

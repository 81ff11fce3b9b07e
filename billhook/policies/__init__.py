"""Which members vote and where rows go. Arrays in, choices out."""

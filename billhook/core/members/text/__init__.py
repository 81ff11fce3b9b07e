"""Linear models over hashed tokens."""

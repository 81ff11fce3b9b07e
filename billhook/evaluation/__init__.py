"""Test-then-train measurement of the model and its peers."""

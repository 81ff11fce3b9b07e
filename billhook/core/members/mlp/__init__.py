"""Small online neural networks."""

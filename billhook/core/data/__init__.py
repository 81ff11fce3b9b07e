"""What the model is given: labels, batches of records, chunks, and the window that keeps them."""

"""From records to the model's columns and tokens."""

"""Read reports and explanations off a model, without changing it."""

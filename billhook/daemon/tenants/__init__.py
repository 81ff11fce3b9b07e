"""Each tenant's model and its versions."""

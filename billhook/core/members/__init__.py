"""The models that an ensemble is made of. `base` has their contract, and `registry` lists them."""

"""The figures that a model keeps about itself."""

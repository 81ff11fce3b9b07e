"""Raw mail: parsing it, and its features."""

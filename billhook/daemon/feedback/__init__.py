"""Joins labels to the records that they are for."""

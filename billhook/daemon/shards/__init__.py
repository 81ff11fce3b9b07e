"""Shards, and the learners that apply their logs."""

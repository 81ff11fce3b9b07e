"""Both papers' experiments. Run `python -m benchmarks.papers DATA`."""

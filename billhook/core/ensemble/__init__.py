"""One pruned ensemble: its pool, its error matrix, and how its voters are chosen and combined."""

"""A mixture of specialists, each an ensemble, between which GDL moves rows."""

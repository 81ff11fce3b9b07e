"""Pruning and GDL for scikit-learn. They work on whole tables, and are no part of the stream."""

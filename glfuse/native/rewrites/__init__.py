"""Rewrites of the operator graph that never change a result."""

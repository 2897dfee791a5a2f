"""Expresses every operator through those that have a kernel."""

"""Compares an engine's results with the reference, and explains what differs."""

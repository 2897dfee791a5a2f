"""Chooses how much one invocation of a kernel computes."""

"""Kernels that every compiler shares, and the helpers for writing one."""

"""Turns a dispatch into a complete GLSL compute shader."""

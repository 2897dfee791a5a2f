"""Turns a dispatch, or a relay of several, into a complete GLSL compute shader."""

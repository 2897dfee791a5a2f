"""Edits and cuts .tflite files."""

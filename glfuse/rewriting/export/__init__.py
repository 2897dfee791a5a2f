"""Turns a lowered operator graph back into a .tflite file."""

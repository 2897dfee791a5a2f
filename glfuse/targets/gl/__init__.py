"""The emulation of the TFLite GPU delegate's OpenGL back end. `passes.py` puts it in order."""

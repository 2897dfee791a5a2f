"""glfuse's own compiler, behind `none` and `tuned`. `passes.py` puts it in order."""

"""The delegate's three passes that merge shaders."""

"""GLSL that every compiler shares: templates, kernels, and the generator of whole shaders."""

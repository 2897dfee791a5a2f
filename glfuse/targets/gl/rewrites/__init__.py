"""The delegate's rewrites of the operator graph."""

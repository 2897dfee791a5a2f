"""Whatever runs a model, behind one interface."""

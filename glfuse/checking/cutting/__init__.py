"""Places an error on an engine that shows only outputs, by running cuts of the model."""

"""Changes a model by rules, each of which offers an equivalent form of a piece of it."""

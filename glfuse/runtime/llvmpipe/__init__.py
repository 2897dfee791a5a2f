"""All that is particular to Mesa's software renderer."""

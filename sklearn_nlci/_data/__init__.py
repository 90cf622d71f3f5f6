"""The training rows, and the units in which a model sees them."""

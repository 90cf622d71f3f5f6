"""The level and the shape of the error of an observation."""

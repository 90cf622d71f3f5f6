"""How far a fit, and so any quantity of it, may be from the truth."""

"""Profile likelihood: the limits, the walk along one branch, and the search for others."""

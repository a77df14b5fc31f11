"""Whether inference behaves as claimed over simulated data."""

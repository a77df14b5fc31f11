"""Whether the model can reproduce its data."""

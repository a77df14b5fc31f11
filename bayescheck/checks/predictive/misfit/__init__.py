"""Residual tests that name the fault, under one false-alarm rate."""

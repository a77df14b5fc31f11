"""Calibrated-Bayes sets for on/off counts."""

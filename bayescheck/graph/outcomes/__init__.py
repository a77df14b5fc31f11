"""Outcomes with a structure of their own: categories, angles, lags and missing entries."""

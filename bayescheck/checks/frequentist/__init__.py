"""Resampling, likelihood-ratio tests and the agreement of independent fits."""

"""Tests for dependence between residuals: in clusters, time, space and across outcomes."""

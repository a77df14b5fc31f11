"""Chooses the checks, runs them and gives the verdict."""

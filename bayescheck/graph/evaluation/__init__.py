"""Runs graphs on blocks of draws with NumPy, without compiling."""

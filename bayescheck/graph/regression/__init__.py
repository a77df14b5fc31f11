"""A model described in a regression's terms, for advice."""

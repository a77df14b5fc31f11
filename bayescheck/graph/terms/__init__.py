"""What part each term of the density plays, and the forms that settle it."""

"""What else is known about each observation: covariates, groups and times."""

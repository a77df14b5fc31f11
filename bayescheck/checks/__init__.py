"""One module for each check: a function, its result and its findings."""

"""A folder for each family of checks. A check is a function, its result and its findings."""

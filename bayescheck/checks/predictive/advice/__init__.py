"""The change to the model that a misfit calls for, in words and in code."""

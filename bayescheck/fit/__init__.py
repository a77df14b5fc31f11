"""Reading, aligning and validating draws."""

"""Latent values that belong to one row or group, and the likelihood with them integrated out."""

"""Fitting the model again: targets, samplers, jobs and checkpoints."""

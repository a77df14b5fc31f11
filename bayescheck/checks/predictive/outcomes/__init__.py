"""Tests and pictures that suit one kind of outcome."""

"""Vocabulary that every layer shares: errors, findings, results and charts."""

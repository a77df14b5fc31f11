"""The report and its formats. No statistics are computed here."""

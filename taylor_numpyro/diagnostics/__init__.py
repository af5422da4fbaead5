"""Statistics on plain arrays, behind the warnings of a fit and the verdicts of a check."""

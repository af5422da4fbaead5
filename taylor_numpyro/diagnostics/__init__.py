"""Statistics on plain arrays, behind the warnings of a fit."""

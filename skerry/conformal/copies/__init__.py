"""Copies: rows that are one observation, stored several times. `finding.py` is the place to start."""

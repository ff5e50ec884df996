"""Turns long tables of series into records: one forecast, of one series from one origin, is one record."""

"""Pictures of sets, for `sets.plot()` and the report."""

"""Files on disk: the workspace, its store, its models and its published tables."""

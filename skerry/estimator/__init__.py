"""A whole model, its format on disk, and its scikit-learn faces."""

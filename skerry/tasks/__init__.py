"""The pipeline's steps, as plain functions. Each is called with the workspace locked."""

import os

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

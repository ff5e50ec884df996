"""The pipeline's tasks as plain functions, one file for each, with the few helpers that they share.

Results hold lists, not tuples. Prefect joins tasks by the identity of what passes between them, and every empty
tuple is the same object.
"""

import os

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

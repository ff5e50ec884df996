"""All that touches Prefect: the order of the tasks, schedules and triggers.

Prefect reads its settings when it is imported, so this package switches its telemetry
off first. That holds in servers, served runs and Dask's workers too: all import it.
"""

import os

from skerry.flows import lifeline, logs

for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}.items():
    os.environ.setdefault(_name, _value)

lifeline.hold()
logs.send_to_prefect()

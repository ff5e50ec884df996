"""Real child processes for the tests of servers and clusters."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil

DEADLINE = 240


def until(look, what):
    """Poll until `look` finds something, and return that."""
    end = time.monotonic() + DEADLINE
    while not (found := look()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening(process):
    """The hosts that a process and its children listen on."""
    family = [process, *process.children(recursive=True)]
    return {link.laddr.ip for member in family for link in member.net_connections() if link.status == "LISTEN"}


@contextmanager
def python(*arguments, stdout=subprocess.PIPE, **settings):
    """Python as a user would start it, with none of this process's Prefect or telemetry settings."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "DO_NOT_TRACK"))}
    command = [sys.executable, *map(str, arguments)]
    with (
        tempfile.TemporaryDirectory() as home,  # with no profile of the developer's
        psutil.Popen(
            command, env=plain | {"PREFECT_HOME": home} | settings, stdout=stdout, text=True, start_new_session=True
        ) as process,
    ):
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    member.kill()

"""The command line: arguments in, text out. Commands import what they need, so that quick ones stay quick."""

import errno
import os
import sys

from skerry.cli import read_commands, write_commands
from skerry.cli.options import app
from skerry.errors import Refusal
from skerry.report.lines import printable

__all__ = ["app", "main", "read_commands", "write_commands"]
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.EACCES)


def main() -> None:
    try:
        app()
    except Refusal as refusal:
        print(f"skerry: {printable(str(refusal))}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        # A full disk or a lost mount is no bug, and its traceback would not help. DuckDB's errors are not OSErrors.
        if not isinstance(error, OSError) and not any(os.strerror(code) in str(error) for code in DISK_FAULTS):
            raise
        reason = printable(str(error).partition("\n")[0].rstrip("."))
        print(f"skerry: failed: {reason}.\nNothing is lost; run it again once that is mended.", file=sys.stderr)
        sys.exit(1)

"""The command line: arguments in, text out. Commands import what they need, so that quick ones stay quick."""

import sys

from skerry.cli import looking, working
from skerry.cli.options import app
from skerry.cli.text import printable
from skerry.errors import Refusal

__all__ = ["app", "looking", "main", "working"]


def main() -> None:
    try:
        app()
    except Refusal as refusal:
        print(f"skerry: {printable(str(refusal))}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        # A full disk or a lost mount is no bug, and its traceback would not help.
        if not isinstance(error, OSError) and "No space left" not in str(error):
            raise
        print(
            f"skerry: failed: {printable(str(error))}\nNothing is lost; run it again once that is mended.",
            file=sys.stderr,
        )
        sys.exit(1)

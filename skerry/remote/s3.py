"""A prefix in a bucket, whose failures are told in words."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from skerry.addresses import S3
from skerry.errors import Refusal, Unreachable

MARK = "_skerry.json"  # in a destination's prefix. Other engines pass over a name that starts so.
CONNECT_SECONDS = 15
SILENT_SECONDS = 60  # in mid-request. The default of 3 is too short for a large upload's last step.
CHUNK_BYTES = 8 * 2**20  # of a download, each a request of its own
LASTING = ("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH", "NO_SUCH_BUCKET", "not found", "301")
"""Words of the failures that would only happen again."""


@dataclass(frozen=True)
class Prefix:
    """Names are those under it."""

    files: fs.S3FileSystem
    path: str

    def listed(self, folder: str = "") -> dict[str, fs.FileInfo]:
        """Every file under a folder, in name order."""
        selector = fs.FileSelector(self._path(folder), recursive=True, allow_not_found=True)
        found = (info for info in self.files.get_file_info(selector) if info.is_file)
        return {info.path.removeprefix(f"{self.path}/"): info for info in sorted(found, key=lambda info: info.path)}

    def info(self, name: str = "") -> fs.FileInfo:
        return self.files.get_file_info(self._path(name))

    def read(self, name: str) -> bytes:
        with self.files.open_input_file(self._path(name)) as file:
            return bytes(file.read())

    def download(self, info: fs.FileInfo, local: Path) -> None:
        fs.copy_files(info.path, str(local), self.files, fs.LocalFileSystem(), chunk_size=CHUNK_BYTES)

    def upload(self, local: Path, name: str) -> None:
        """From a finished file: a stream that is given up half-way would still become an object when it is closed."""
        fs.copy_files(str(local), self._path(name), fs.LocalFileSystem(), self.files)

    def _path(self, name: str) -> str:
        return f"{self.path}/{name}".rstrip("/")


@contextmanager
def prefix(url: str) -> Iterator[Prefix]:
    path = url.removeprefix(S3)
    try:
        yield Prefix(_files(path.partition("/")[0]), path)
    except OSError as error:
        if error.errno and "AWS" not in str(error):  # of the local disk, or a file that has just gone
            raise
        cause = str(error).rpartition("AWS Error ")[2].rstrip(".")
        if any(words in cause.partition("curlCode")[0] for words in LASTING):
            raise Refusal(
                f"{url}: {cause}. Check the bucket, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_REGION or "
                "AWS_ENDPOINT_URL."
            ) from None
        raise Unreachable(f"{url}: {cause}") from None


def _files(bucket: str) -> fs.S3FileSystem:
    """Keys are found as AWS' own tools find them."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        # A server of one's own takes any region, and AWS need not be asked about its buckets.
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=CONNECT_SECONDS,
        request_timeout=SILENT_SECONDS,
        background_writes=False,  # which would hold all that the network has not taken yet
        allow_delayed_open=True,  # so that a small file is one request
    )

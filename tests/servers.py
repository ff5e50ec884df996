"""A real PostgreSQL and a real S3 server, each on free ports of 127.0.0.1, with made-up keys."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import pytest

from tests.processes import free_port, until

NOBODY = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root


def program(name, package):
    debian = map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
    if not (found := shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"]]))):
        pytest.skip(f"needs `{name}` on the PATH: install {package}")
    return Path(found).resolve()


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Postgres:
    def __init__(self, folder):
        self.programs, self.folder = program("initdb", "PostgreSQL").parent, folder
        self.port, self.password = free_port(), f"p@ss/{secrets.token_hex(8)}"
        (folder / "password").write_text(self.password)
        if NOBODY:
            shutil.chown(folder, "nobody")
        self.call("initdb", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")

    def call(self, name, *arguments, check=True):
        command = [self.programs / name, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.DEVNULL, **NOBODY)

    def start(self):
        self.call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def crash(self):
        self.call("pg_ctl", "stop", "-m", "immediate", check=False)

    @contextmanager
    def down(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    def url(self, database):
        return f"postgresql://tester@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"db_{uuid4().hex[:8]}"
        Database(self.url("postgres")).run(f"CREATE DATABASE {name}")
        return Database(self.url(name))


class Database:
    """Its password is to be in PGPASSWORD."""

    def __init__(self, url):
        self.url = url

    def connect(self, autocommit=True):
        from adbc_driver_postgresql import dbapi

        return closing(dbapi.connect(self.url, autocommit=autocommit))

    def run(self, *statements):
        with self.connect() as db, db.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def arrow(self, query):
        with self.connect() as db, db.cursor() as cursor:
            return cursor.execute(query).fetch_arrow_table()

    def count(self, rows):
        return self.arrow(f"SELECT count(*) FROM {rows}")[0][0].as_py()

    def add(self, table, frame):
        import pyarrow as pa

        with self.connect() as db, db.cursor() as cursor:
            cursor.adbc_ingest(table, pa.Table.from_pandas(frame, preserve_index=False), "create_append")


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        server = Postgres(Path(folder))
        patch.setenv("PGPASSWORD", server.password)
        server.start()
        try:
            yield server
        finally:
            server.crash()


class Seaweed:
    def __init__(self, folder):
        self.program, self.folder = program("weed", "SeaweedFS, which conda-forge has"), folder
        parts = ("master", "volume", "filer", "s3")
        self.ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        self.environment = {
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        options = {"dir": self.folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3": "true"} | self.ports
        options |= {"master.telemetry": "false", "s3.port.iceberg": 0, "master.raftHashicorp": "true"}
        options |= {"master.volumeSizeLimitMB": 1024, "volume.max": 200, "volume.minFreeSpace": "10MiB"}
        options |= {"filer.localSocket": self.folder / "filer.sock", "s3.localSocket": self.folder / "s3.sock"}
        command = [self.program, f"-logdir={self.folder}", "server", *(f"-{k}={v}" for k, v in options.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)
        until(lambda: self.process.poll() is not None or is_listening(self.ports["s3.port"]), "SeaweedFS")
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]

    def crash(self):
        self.process.kill()
        self.process.wait()

    down = Postgres.down

    @property
    def files(self):
        from pyarrow import fs

        given = self.environment
        return fs.S3FileSystem(
            access_key=given["AWS_ACCESS_KEY_ID"],
            secret_key=given["AWS_SECRET_ACCESS_KEY"],
            region=given["AWS_REGION"],
            endpoint_override=given["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )

    def new_bucket(self):
        name = f"bucket-{uuid4().hex[:8]}"
        self.files.create_dir(name)
        return name

    def put(self, path, data):
        with self.files.open_output_stream(path, compression=None) as out:
            out.write(data)


@contextmanager
def seaweed():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        server = Seaweed(Path(folder))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        server.start()
        try:
            yield server
        finally:
            server.crash()

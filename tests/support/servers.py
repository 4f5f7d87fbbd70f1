"""An S3-compatible server and PostgreSQL on loopback, each started once if a test asks for it."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from pyarrow.fs import S3FileSystem

from tests.support.service import eventually, free_port, free_ports

_SEAWEED_PARTS = ("master", "volume", "filer", "s3")


@dataclass
class S3:
    endpoint: str

    def bucket(self):
        """Make an empty bucket, and give its name."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        options = {"endpoint_override": self.endpoint, "region": "us-east-1"}
        S3FileSystem(**options, allow_bucket_creation=True).create_dir(name)
        return name


@dataclass
class Postgres:
    port: int
    folder: Path

    def url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def run(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def database(self):
        """Make an empty database, and give its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.run(f"create database {name}")
        return self.url(name)

    def files_of(self, engine):
        """Give the bytes on disk of a database's own tables and indexes."""
        self.run("checkpoint")
        with engine.connect() as connection:
            paths = connection.exec_driver_sql(
                "select pg_relation_filepath(oid) from pg_class where oid >= 16384"
            ).scalars()
            return {path: (self.folder / path).read_bytes() for path in paths if path}


@pytest.fixture(scope="session")
def s3():
    """SeaweedFS, as in the Compose file, on ports of its own."""
    weed = shutil.which("weed") or pytest.skip("SeaweedFS is not installed: conda-forge has it")
    doors = [f"{part}.port{kind}" for part in _SEAWEED_PARTS for kind in ("", ".grpc")]
    ports = dict(zip(doors, free_ports(len(doors)), strict=True))
    options = [f"-{door}={port}" for door, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=200", "-s3.port.iceberg=0"]
    server = S3(f"http://127.0.0.1:{ports['s3.port']}")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # With keys at hand, no client goes looking for them elsewhere.
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([weed, "server", f"-dir={folder}", *options], **quietly) as process:

            def answers():
                assert process.poll() is None, "SeaweedFS did not start"
                try:
                    return httpx.get(f"{server.endpoint}/healthz", trust_env=False).is_success
                except httpx.TransportError:
                    return False

            try:
                eventually(answers)
                yield server
            finally:
                process.kill()


@pytest.fixture(scope="session")
def postgres():
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    # It refuses to run as root, and no other user may enter pytest's folders.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="shamba-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        options = ["--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8"]
        subprocess.run([initdb, *options, "-D", folder], check=True, **quietly)
        server = Postgres(free_port(), Path(folder))
        command = [Path(initdb).with_name("postgres"), "-D", folder, "-F", "-k", folder]
        command += ["-h", "127.0.0.1", "-p", str(server.port)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quietly) as process:

            def answers():
                assert process.poll() is None, "PostgreSQL did not start"
                try:
                    server.run("select 1")
                except psycopg.OperationalError:
                    return False
                return True

            try:
                eventually(answers)
                yield server
            finally:
                process.send_signal(signal.SIGINT)


@pytest.fixture
def remote_storage(s3, postgres):
    """Give a function that makes the [storage] section of a home with nothing on its own disk."""
    return lambda: (
        f'[storage]\nurl = "s3://{s3.bucket()}/home"\nendpoint = "{s3.endpoint}"\n'
        f'control_url = "{postgres.database()}"\n'
    )

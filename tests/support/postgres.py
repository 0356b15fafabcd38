"""A throwaway PostgreSQL, from Debian's programs, on a free port."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.needs import free_port, missing


def _programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return Path(found[-1] or missing("PostgreSQL is not installed")).parent


class Postgres:
    """`with Postgres() as server:`, then `server.database()` for the URL of an empty database."""

    password = "pg-secret-0123"

    def __init__(self):
        self._programs, self._numbers, self.port = _programs(), itertools.count(), free_port()
        # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to be root.
        self._folder = Path(tempfile.mkdtemp(prefix="plugboard-postgres-"))
        self._user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self._run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c shared_buffers=32MB"
        self._run("pg_ctl", "start", "--wait", "--log=log", "--options", options)

    def stop(self):
        """Cuts every connection. `start` brings the same data back on the same port."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def database(self):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test:{self.password}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *args):
        done = subprocess.run(
            [self._programs / program, *args],
            cwd=self._folder,
            env={"PGDATA": str(self._folder / "data"), "LC_ALL": "C"},
            capture_output=True,
            text=True,
            timeout=120,
            **self._user,
        )
        assert done.returncode == 0, done.stdout + done.stderr

"""Private Redis and PostgreSQL servers, which a test may stop and start."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.waiting import until

PASSWORD = "s3cret-of-the-night"
HOW_TO_INSTALL = "on Debian or Ubuntu: apt-get install redis-server postgresql"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


class Redis:
    program = shutil.which("redis-server")

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        self.process = subprocess.Popen([self.program, *options], stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        until(self._answers, "Redis to start")

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    close = stop


class Postgres:
    program = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="nightmill-postgres-"))
        # PostgreSQL refuses to run as root.
        self.account = {"user": "nobody", "cwd": self.folder} if os.getuid() == 0 else {}
        (self.folder / "password").write_text(PASSWORD)
        if self.account:
            shutil.chown(self.folder, "nobody")
        options = ["-U", "nightmill", "-A", "password", f"--pwfile={self.folder}/password", "-E", "UTF8", "--no-sync"]
        command = [self.program, "-D", self.folder / "data", "--no-locale", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self.account)
        self.start()

    def url(self, name="postgres"):
        return f"postgresql://nightmill:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = ["-D", self.folder / "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        program = Path(self.program).resolve().with_name("postgres")
        self.process = subprocess.Popen([program, *options], stderr=subprocess.DEVNULL, **self.account)
        until(self._answers, "PostgreSQL to start")

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def stop(self):
        """As in a crash: connections drop, and the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

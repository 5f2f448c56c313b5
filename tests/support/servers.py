"""Private Redis, PostgreSQL and PgBouncer servers, which a test may stop and start."""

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

from tests.support.waiting import until

PASSWORD = "s3cret-of-the-night"
HOW_TO_INSTALL = "on Debian or Ubuntu: apt-get install redis-server postgresql pgbouncer"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


class Redis:
    program = shutil.which("redis-server")

    def __init__(self, *options):
        self.port, self.options = free_port(), options
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        command = [self.program, *options, *map(str, self.options)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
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

    def __init__(self, within=None, options=()):
        self.port, self.options = free_port(), options
        self.folder = Path(tempfile.mkdtemp(prefix="nightmill-postgres-", dir=within))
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

    def new_database(self, template_url="/template1"):
        name, template = f"db_{uuid.uuid4().hex}", template_url.rpartition("/")[2]
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def start(self):
        options = ["-D", self.folder / "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", self.folder]
        options += self.options
        program = Path(self.program).resolve().with_name("postgres")
        self.process = subprocess.Popen([program, *options], stderr=subprocess.DEVNULL, **self.account)
        until(lambda: _accepts(self.url()), "PostgreSQL to start")

    def revive(self):
        """After a full disk it recovers by itself, unless the disk was still full when it tried."""
        until(lambda: self.process.poll() is not None or _accepts(self.url()), "PostgreSQL to recover or give up")
        if self.process.poll() is not None:
            self.start()

    def stop(self):
        """As in a crash: connections drop, and the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class PgBouncer:
    """In transaction mode, with so few sessions that every client shares them."""

    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")

    def __init__(self, postgres):
        self.port = free_port()
        users, settings = postgres.folder / "users.txt", postgres.folder / "pgbouncer.ini"
        users.write_text(f'"nightmill" "{PASSWORD}"\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.process = subprocess.Popen([self.program, settings], stderr=subprocess.DEVNULL, **postgres.account)
        self._ports = (f":{postgres.port}/", f":{self.port}/")
        until(lambda: _accepts(self.in_front_of(postgres.url())), "PgBouncer to start")

    def in_front_of(self, url):
        return url.replace(*self._ports)

    def close(self):
        self.process.kill()
        self.process.wait()


def _accepts(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True

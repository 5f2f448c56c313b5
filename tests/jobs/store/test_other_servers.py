"""Other people's servers: old SQLite, PgBouncer, the forms of a URL, backups, TLS and a shared Redis."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
import pytest
import redis

from jobs.queue.celery_app import BrokerDown, check_broker
from jobs.settings import parse_settings
from tests.support import sample_files, servers
from tests.support.servers import PASSWORD, free_port
from tests.support.site import EXAMPLES, NIGHTMILL, Site
from tests.support.stalling import assert_all_succeed
from tests.support.waiting import until

pytestmark = pytest.mark.slow
OLD_SQLITE = Path(os.environ.get("OLD_SQLITE", "/nowhere"), "lib/libsqlite3.so.0")
URL_FORMS = {
    "plain": "postgres://nightmill:{password}@127.0.0.1:{port}/{name}",
    "driver": "postgresql+psycopg://nightmill:{password}@127.0.0.1:{port}/{name}",
    "socket": "postgresql://nightmill:{password}@/{name}?host={folder}&port={port}",
    "escaped socket": "postgresql://nightmill:{password}@{escaped}:{port}/{name}",
    "hosts": "postgresql://nightmill:{password}@127.0.0.1:{dead},127.0.0.1:{port}/{name}",
    "repeated host": "postgresql://nightmill:{password}@/{name}?host=127.0.0.1:{dead}&host=127.0.0.1:{port}",
    "all in the query": "postgresql://?user=nightmill&password={password}&host=127.0.0.1&port={port}&dbname={name}",
    "odd password": "postgresql://odd:p@ss/w?rd #1@127.0.0.1:{port}/{name}",
}


@pytest.mark.may_skip
@pytest.mark.skipif(not OLD_SQLITE.exists(), reason="set OLD_SQLITE to a conda environment, as .ci/run does")
def test_the_main_job_runs_on_sqlite_3_34(site, smol):
    # This Python may want functions that came later, and that Nightmill never calls. Its own SQLite has those.
    own = {one.path for one in psutil.Process().memory_maps() if "libsqlite3" in one.path}
    site.variables["LD_PRELOAD"] = " ".join([str(OLD_SQLITE), *own])
    asking = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    if (version := subprocess.check_output(asking, env=site.environment(), text=True).strip()) != "3.34.0":
        pytest.skip(f"this Python has SQLite {version} built in")
    folder = site.folder({"invoice.txt": "Invoice 7. Please pay $120 by 3 May 2027.", "copy.txt": "The cup final."})
    task = ("--summarize", "--labels", "bill,sport", "--field", "total:money")
    site("run", folder, *task, "--model", smol)
    assert site.check_books()["invoice.txt"]["summary"]
    site.settings["context_tokens"] = 1536
    site.folder({"long.txt": "The pump ran all night. " * 600, "scan.png": sample_files.picture("A scanned page.")})
    site("run", folder, *task, "--ocr")
    site("run", EXAMPLES, "--labels", "a,b", "--fast")
    for command in (("report", 2, "--output", "night.html"), ("stats",), ("forget", folder), ("delete", 1)):
        site(*command)
    assert [job["state"] for job in site.json("status")] == ["finished", "finished"]


def test_a_job_runs_through_pgbouncer_and_leaves_nothing_in_its_sessions(fleet, pgbouncer):
    url = fleet.settings["database_url"] = pgbouncer.in_front_of(fleet.settings["database_url"])
    fleet("run", fleet.folder(30), "--summarize", "--labels", "a,b")
    assert_all_succeed(fleet)
    fleet("delete", "last")
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other_client:
        for _ in range(3):
            assert other_client.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("0",)
            assert other_client.execute("SELECT * FROM pg_prepared_statements").fetchall() == []
            assert other_client.execute("SELECT * FROM pg_locks WHERE locktype = 'advisory'").fetchall() == []


@pytest.mark.parametrize("form", URL_FORMS)
def test_every_form_of_url_works_and_is_backed_up_and_restored_as_documented(site, postgres, form):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        if not connection.execute("SELECT 1 FROM pg_roles WHERE rolname = 'odd'").fetchone():
            connection.execute("CREATE ROLE odd SUPERUSER LOGIN PASSWORD 'p@ss/w?rd #1'")
    server = {"password": PASSWORD, "port": postgres.port, "dead": free_port(), "folder": postgres.folder}
    server |= {"escaped": quote(str(postgres.folder), safe=""), "name": postgres.new_database().rpartition("/")[2]}
    site.settings["database_url"] = URL_FORMS[form].format(**server)
    site.do(site.folder(2), "--labels", "a,b")
    rows = site.rows()
    dump, restore = re.findall(r"^pg_\w+ .*", (site.checkout / "docs/operation.md").read_text(), re.MULTILINE)
    path = os.pathsep.join([str(Path(NIGHTMILL).parent), str(Path(postgres.program).parent), os.environ["PATH"]])
    shell = {"shell": True, "check": True, "cwd": site.root, "env": site.environment() | {"PATH": path}}
    subprocess.run(dump, **shell)
    site("delete", "last")
    subprocess.run(restore, **shell)
    assert site.rows() == rows


@pytest.mark.parametrize("fault", ["password", "database", "table"])
def test_a_worker_does_not_wait_for_what_only_a_person_can_mend(fleet, fault):
    fleet.submit(fleet.folder(1))
    url = fleet.settings["database_url"]
    if fault == "table":
        with psycopg.connect(url) as connection:
            connection.execute("DROP TABLE refusals")
    else:
        fleet.settings["database_url"] = url.replace(PASSWORD, "wrong") if fault == "password" else f"{url}_gone"
    said = fleet("worker", code=1).stderr
    assert ("authentication failed" if fault == "password" else "does not exist") in said


def test_two_installations_on_one_redis_keep_to_their_own_queues(site, redis_server, postgres, tmp_path):
    (tmp_path / "other").mkdir()
    with closing(Site(tmp_path / "other", model=site.settings["model"])) as other:
        for one in (site, other):
            one.settings |= {"broker_url": redis_server.url, "database_url": postgres.new_database()}
            one.submit(one.folder(3), "--labels", "a,b")
            one.start("worker")
        for one in (site, other):
            assert_all_succeed(one)
    with redis.Redis.from_url(redis_server.url, decode_responses=True) as client:
        prefixes = {key.partition(":")[0] for key in client.scan_iter()}
    assert len(prefixes) == 2 and all(re.fullmatch(r"nightmill-\w{12}", prefix) for prefix in prefixes)


@pytest.fixture
def tls(tmp_path, redis_server):
    """The port of a Redis whose certificate is for `localhost`, and that certificate."""
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    options = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with closing(servers.Redis(*options)):
        yield port, certificate


def test_rediss_verifies_the_certificate_and_its_name_unless_told_not_to(site, tls):
    def check(host, query=""):
        site.settings["broker_url"] = f"rediss://:{PASSWORD}@{host}:{tls[0]}/0{query}"
        check_broker(parse_settings({"broker_url": site.settings["broker_url"]}))

    with pytest.raises(BrokerDown, match=r"certificate verify failed.*ssl_ca_certs=FILE"):
        check("localhost")
    with pytest.raises(BrokerDown, match="mismatch"):
        check("127.0.0.1", f"?ssl_ca_certs={tls[1]}")
    check("127.0.0.1", "?ssl_cert_reqs=none")
    check("localhost", f"?ssl_ca_certs={tls[1]}")
    site.submit(site.folder(2))
    site.start("worker")
    until(lambda: site.count("shifts"), "a shift to come through the broker")
    assert_all_succeed(site)

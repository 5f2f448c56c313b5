"""`python -m tests.releases.record COMMIT` runs that release, and keeps its contract and what it stored.

It needs git, Tesseract and PostgreSQL, and takes a few minutes. Before the first record of a release that can store
something new, add that to `_work`.
"""

import json
import lzma
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from jobs.store.database import Database
from tests import sample_files, servers
from tests.releases import FOLDER, HOOK, contract, shown, use_model
from tests.site import Site
from tests.test_fast import notes
from tests.test_long import paragraphs
from tests.test_scans import PAGES
from tests.tiny_models import write_model
from tests.waiting import until


def main(commit):
    folder = FOLDER / commit
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, closing(servers.Postgres()) as postgres:
        checkout, model = _check_out(commit, Path(scratch)), write_model(Path(scratch, "tiny.gguf"), "qwen3moe")

        def new_site(name, **settings):
            site = Site(Path(scratch, name), **settings)
            site.checkout, site.variables["PYTHONPATH"] = checkout, str(checkout)
            use_model(site, model)
            site.database = Database(site.parsed_settings())  # which today's code must not migrate
            return closing(site)

        lines = set()
        for name, part in contract.PARTS.items():
            if part is contract.python and not (checkout / "nightmill").exists():
                continue
            with new_site(name) as site:
                lines |= {f"{name} {line}\n" for line in part(site)}
        (folder / "contract.txt").write_text("".join(sorted(lines)))
        for name, settings in (("sqlite", {}), ("postgresql", {"database_url": postgres.new_database()})):
            with new_site(name, **settings) as site, socket.socket() as deaf:
                deaf.bind(("127.0.0.1", 0))
                _work(site, hook := f"json://127.0.0.1:{deaf.getsockname()[1]}/")
                text = json.dumps({"shown": shown(site), "dump": _dump(site)}).replace(hook, HOOK)
            text = re.sub(rf"""(?<=["':]){re.escape(socket.gethostname())}(?=\\?["':])""", "mill", text)
            (folder / f"{name}.json.xz").write_bytes(lzma.compress(text.replace(str(site.root), "/srv").encode()))


def _check_out(commit, scratch):
    checkout = scratch / "release"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", FOLDER.parent.parent, checkout], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=checkout, check=True)
    (checkout / "jobs/migrations").symlink_to("../migrations")  # as an install places them
    return checkout


def _work(site, hook):
    """Leaves jobs in every state."""
    site.settings |= {"meter": "command", "meter_command": "echo 60", "idle_watts": 20, "lease_seconds": 3}
    mixed = {"a.txt": "Alpha", "copy.txt": "Alpha", "회의.txt": "예산이 늘었다.", "long.txt": paragraphs(30)}
    mixed |= {"scan.pdf": sample_files.pdf(PAGES[:2], scanned={1}), "box.zip": sample_files.archive({"in.txt": "In"})}
    mixed |= {"broken.pdf": "%PDF", "song.mp3": "la"}
    labels = site.folder({"labels.txt": "lease: Renting of land\n정치"}, "lists") / "labels.txt"
    asked = ["--sentences", 1, "--instructions", "Be brief.", "--labels-file", labels, "--multi-label", "--ocr"]
    site("run", site.folder(mixed, "mixed"), *asked, "--min-confidence", 0.99, "--notify", hook, code=3)
    site("run", site.folder(notes(120, 40), "many"), "--labels", "a,b", "--agreement", 0.7)
    site("cancel", site.submit(site.folder(2, "cancelled")))
    site("bench", "--repetitions", 2, "--streams", 1, "--output-tokens", 8)

    site.settings["slots"] = 1
    long, scan = {"long.txt": paragraphs(130)}, {"scan.pdf": sample_files.pdf(PAGES, scanned={0, 1, 2})}
    for kind, count, arguments in (
        ("part", 2, [site.folder(long, "long"), "--summarize", "--labels", "a,b"]),
        ("ocr", 1, [site.folder(scan, "scan"), "--ocr"]),
        ("skim", 5, [site.root / "many", "--labels", "c,d", "--agreement", 0.7]),
    ):
        site("pause", _killed_midway(site, kind, count, arguments))
    _killed_midway(site, "read", 2, [site.folder(20, "running"), "--language", "Korean"])
    site.submit(site.folder(2, "queued"), "--priority", 5, "--max-input-tokens", 16, "--order", "newest")


def _killed_midway(site, kind, count, arguments):
    job_id = site.submit(*arguments)
    worker = site.start("worker", "--cores", site.json("doctor")["allowed_cpus"][0])
    done = f"steps WHERE job_id = {job_id} AND kind = '{kind}' AND state = 'succeeded'"
    until(lambda: site.count(done) >= count, f"a {kind} step")
    worker.kill()
    worker.wait()
    assert site.count(f"steps WHERE job_id = {job_id} AND state = 'queued'"), "it ended too soon; make it larger"
    return job_id


def _dump(site):
    if url := site.settings.get("database_url"):
        program = Path(servers.Postgres.program).with_name("pg_dump")
        sql = subprocess.run(
            [program, "--inserts", "--no-owner", url], capture_output=True, text=True, check=True
        ).stdout
        return re.sub(r"^(\\(un)?restrict |-- |SET ).*\n", "", sql, flags=re.MULTILINE)
    with closing(sqlite3.connect(site.home / "nightmill.db")) as connection:
        return "\n".join(connection.iterdump())


if __name__ == "__main__":
    main(*sys.argv[1:])

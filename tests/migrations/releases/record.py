"""`python -m tests.migrations.releases.record COMMIT` runs that release, and keeps what it stored.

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

import openai

from jobs.store.database import Database
from tests.migrations.releases import FOLDER, HOOK, shown, use_model
from tests.support import sample_files, servers
from tests.support.batch_files import jsonl, request
from tests.support.browsing import serve
from tests.support.sample_texts import PAGES, notes, paragraphs
from tests.support.site import Site
from tests.support.tiny_models import write_model
from tests.support.waiting import until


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

        for name, settings in (("sqlite", {}), ("postgresql", {"database_url": postgres.new_database()})):
            with new_site(name, **settings) as site, socket.socket() as deaf:
                deaf.bind(("127.0.0.1", 0))
                _work(site, hook := f"json://127.0.0.1:{deaf.getsockname()[1]}/")
                text = json.dumps({"shown": shown(site), "dump": _dump(site), "tree": _tree(site)})
                text = text.replace(hook, HOOK)
            text = re.sub(rf"""(?<=["':]){re.escape(socket.gethostname())}(?=\\?["':])""", "mill", text)
            (folder / f"{name}.json.xz").write_bytes(lzma.compress(text.replace(str(site.root), "/srv").encode()))


def _check_out(commit, scratch):
    checkout = scratch / "release"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", FOLDER.parents[2], checkout], check=True)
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

    _nights(site)
    _batches_and_chat(site)
    doomed = site.submit(site.folder({f"{number}.txt": f"{number}" for number in range(1600)}, "doomed"))
    site("cancel", doomed)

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
    _kill_when(
        site, ["submit", site.root / "doomed"], "documents JOIN jobs ON jobs.id = job_id AND jobs.state = 'submitting'"
    )
    _kill_when(site, ["delete", doomed], "jobs WHERE state = 'deleting'")
    assert len(site.sql("SELECT DISTINCT state FROM jobs")) == 9


def _nights(site):
    """Corrects, organizes and changes a folder over three nights, of which the first is retired."""
    bills = {f"bill-{number}.txt": f"Invoice {number}. Pay £{number}20.00 by 5 May 2027." for number in range(1, 7)}
    folder = site.folder(bills, "inbox")
    asked = ["--labels", "bill,note", "--summarize", "--field", "total:money", "--field", "due:date", "--new-only"]
    site("run", folder, *asked)
    site("correct", "last", "bill-1.txt", "--label", "note", "--field", "total=GBP 7.50", "--summary", "Pay it.")
    site("correct", "last", "bill-2.txt", "--confirm")
    (folder / "bill-3.txt").rename(folder / "moved.txt")
    (folder / "bill-4.txt").write_text("Invoice 4. Pay £999.00 by 6 May 2027.")
    site("run", folder, *asked)
    (folder / "bill-5.txt").unlink()
    site.folder({"new.txt": "Invoice 9. Pay £5.00 today."}, "inbox")
    site.settings["keep_nights"] = 2
    site("run", folder, *asked)
    del site.settings["keep_nights"]
    site("organize", "last", "sorted", "--sync", "--copy")

    site("run", site.folder(3, "taught"), "--labels", "a,b")
    for name, label in (("0000.txt", "a"), ("0001.txt", "b")):
        site("correct", "last", name, "--label", label)
    site("delete", "last")
    site("run", site.folder(6, "learnt"), "--labels", "a,b", "--learn")
    site("forget", "learnt/0005.txt")
    table = site.folder({"tickets.csv": "ticket,body\nT-1,The van is late.\nT-2,The bill is wrong.\n"}, "table")
    site("run", table / "tickets.csv", "--rows", "body", "--id-column", "ticket", "--labels", "a,b")


def _batches_and_chat(site):
    model = site.settings["model"]
    requests = jsonl(request("first", model=model), request("second", "And the valve?", model=model))
    site("batch", site.folder({"in.jsonl": requests}, "requests") / "in.jsonl", "--output", "out.jsonl")
    client = openai.OpenAI(base_url=f"{serve(site, '--api')}v1", api_key="none")
    worker = site.start("worker")
    for content, status in ((requests, "completed"), (b"{}\n", "failed")):
        file = client.files.create(file=("in.jsonl", content), purpose="batch")
        batch = client.batches.create(input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h")
        until(
            lambda batch=batch, status=status: client.batches.retrieve(batch.id).status == status, f"a {status} batch"
        )
    client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hello"}], max_tokens=4)
    for process in (worker, site.server):
        process.terminate()
        process.wait()


def _kill_when(site, arguments, rows):
    process = site.start(*arguments)
    while not site.count(rows):
        assert process.poll() is None, process.output.read_text()
    process.kill()
    process.wait()


def _tree(site):
    """Return the text and time of each file in the organized folder and in its source."""
    files = (file for name in ("inbox", "sorted") for file in (site.root / name).rglob("*") if file.is_file())
    return {str(file.relative_to(site.root)): [file.read_text(), file.stat().st_mtime_ns] for file in files}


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
        # Python dumps a virtual table as a row of the schema, which is not in force until the file is opened again.
        # Its terms are in other tables, which are dumped as usual.
        return "\n".join(line for line in connection.iterdump() if not line.startswith('INSERT INTO "text_index" '))


if __name__ == "__main__":
    main(*sys.argv[1:])

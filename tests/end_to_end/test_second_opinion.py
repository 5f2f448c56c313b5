"""`--second-opinion`, with two tiny models and real workers."""

import csv
import io
import json
import math
import os
import shutil
from dataclasses import replace
from unittest import mock

import httpx2 as httpx
import pytest

import nightmill
from jobs.store.queries import WaitingJob
from tests.support.browsing import serve
from tests.support.waiting import until
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.supervisor.pool import ChildPool

# Random weights are sure of nothing, so every row is doubtful.
ASKED = ("--labels", "bill,letter", "--min-confidence", "1")


@pytest.fixture
def large(tiny):
    return str(tiny["gpt-oss"])


def test_run_asks_both_models_tells_once_and_never_pays_twice(anywhere, large, hook):
    site = anywhere
    folder = site.folder({"a.txt": "Pay us.", "copy.txt": "Pay us.", "long.txt": "The pump runs all night. " * 130})
    options = (*ASKED, "--summarize", "--second-opinion", large)
    shown = site("run", folder, *options, "--notify", hook.url).stdout
    assert "Second model" in shown
    rows, stats = site.check_books(), site.json("stats", "last")
    assert {(row["model"], row["answered_by"]) for row in rows.values()} == {(large, "second_opinion")}
    assert rows["a.txt"]["model_file"] == "gpt-oss.gguf"
    assert rows["a.txt"]["confidence"] != rows["a.txt"]["first_answers"]["confidence"]
    assert site.count("steps WHERE is_second AND kind = 'part'") > 1
    assert [model["read_documents"] for model in stats["models"]] == [2, 2]
    for name in ("prompt_tokens", "busy_seconds", "energy_joules"):
        assert all(model[name] for model in stats["models"])
        assert math.isclose(stats[name], sum(model[name] for model in stats["models"]))
    passes = [model is not None for (model,) in site.sql("SELECT second_model FROM shifts ORDER BY id")]
    assert passes == sorted(passes)
    [message] = hook.messages
    assert "Second opinions: 3 given" in json.dumps(message)

    sheet = csv.DictReader(io.StringIO(site("results", "last", "--format", "csv").stdout))
    assert {line["model"] for line in sheet} == {large}
    assert site.json("status", site.submit(folder, *options))["state"] == "finished"
    assert [row["scores"] for row in site.rows().values()] == [row["scores"] for row in rows.values()]
    site.submit(folder, *options, "--new-only")
    present = site("results", "last", "--present", "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line)["model"] for line in present] == [large] * 3


def test_worker_killed_between_the_passes_loses_and_doubles_nothing(site, large):
    job = site.submit(site.folder(3), *ASKED, "--second-opinion", large)
    site.start("worker", "--model", site.settings["model"])
    until(lambda: site.count("jobs WHERE second_model IS NOT NULL"), "the second pass to be due")
    assert large in site.reason(job)
    site.close()
    assert {row["second_opinion"] for row in site.rows(job).values() if row["label"]} == {"waiting"}
    site("worker", "--until-idle")
    assert {row["second_opinion"] for row in site.check_books(job).values()} == {"given"}
    assert site.count("attempts") == 6


def test_second_model_that_is_gone_leaves_the_first_answers(site, large, tmp_path):
    model = shutil.copy(large, tmp_path / "large.gguf")
    job = site.submit(site.folder(2), *ASKED, "--second-opinion", model)
    model.unlink()
    site.work()  # This ends with the pass.
    site.work()
    assert "finished: 2 succeeded. Second opinions: 2 failed." in site("wait", job, code=3).stderr
    assert all(row["label"] and "large.gguf" in row["review"] for row in site.rows(job).values())
    shutil.copy(large, model)
    site("retry", job)
    site.work()
    assert site.json("status", job)["second_opinions"]["given"] == 2


def test_bad_second_model_is_refused_at_submit(site, tmp_path):
    (tmp_path / "broken.gguf").write_text("no model")
    for model, code, words in (
        ("", 2, "is empty"),
        ("granit-1b", 2, "Did you mean granite-1b"),
        (site.settings["model"], 2, "another model"),
        (tmp_path / "broken.gguf", 1, "broken.gguf"),
    ):
        assert words in site.refusal("submit", site.folder(1), "--second-opinion", model, code=code)


def test_python_takes_the_model_as_a_path_and_a_report_can_hide_the_first_answers(site, tiny):
    with mock.patch.dict(os.environ, site.environment(), clear=True):
        job = nightmill.submit(texts=["Pay us."], labels=["a", "b"], min_confidence=1, second_opinion=tiny["gpt-oss"])
        site.work()  # This ends with the pass.
        site.work()
        [row] = job.results()
    assert row["model"] == str(tiny["gpt-oss"])
    for options, shows_them in (((), True), (("--no-evidence",), False)):
        site("report", "last", "--output", "report.html", *options)
        page = (site.root / "report.html").read_text()
        assert "<dt>Second opinions</dt><dd>1 given" in page
        assert (str(row["first_answers"]["confidence"]) in page) == shows_them
    assert "gpt-oss.gguf" in site.refusal("results", "last", "--output", tiny["gpt-oss"], code=2)


def test_http_caller_may_name_only_a_model_that_the_server_has(site, large):
    def post(**options):
        return web.post("api/jobs", files={"files": ("a.txt", b"Pay us.")}, data={"options": json.dumps(options)})

    with httpx.Client(base_url=serve(site, "--api"), trust_env=False, timeout=300) as web:
        assert "There is no model" in post(second_opinion=large).text
        assert post(second_opinion="granite-1b").status_code == 422
        assert "`second_opinion` must name another" in post(second_opinion="qwen3moe").text
    assert site.count("jobs") == 0


def test_several_children_are_restarted_so_that_none_keeps_the_first_model(site, tiny, large):
    cores = place(read_machine())[0]
    locks = mock.Mock(acquire=lambda: [cores, cores])
    pool = ChildPool(site.parsed_settings(), {}, locks, print)
    first = WaitingJob(1, str(tiny["qwen3moe"]), 0, True, 1, 0, None)
    with mock.patch("worker.supervisor.pool.NodeProcess"):
        pool.start([first])
    assert pool.why_restart([first]) is None
    assert "other model" in pool.why_restart([replace(first, model=large)])

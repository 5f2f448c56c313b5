"""Long documents from end to end."""

import pytest

from jobs.store.step_types import StepInput
from tests.support.records import new_task
from tests.support.sample_texts import paragraphs
from tests.support.site import EXAMPLES
from tests.support.stalling import release
from tests.support.waiting import until
from worker.answers import steps
from worker.answers.reader import Reader
from worker.engine.model import Model
from worker.models.sizing import Limits


@pytest.fixture
def tokens_in(tiny):
    with Model.without_weights(tiny["qwen3moe"]) as model:
        yield lambda text: len(model.vocabulary.plain(text))


def test_a_long_document_is_read_whole_in_as_many_levels_as_it_needs(anywhere, tokens_in):
    site = anywhere
    site.settings["context_tokens"] = 1280
    text = paragraphs(150)
    site.do(site.folder({"long.txt": text, "short.txt": "A word."}), "--summarize", "--labels", "a,b")
    long, short = site.check_books().values()
    assert (long["read_share"], short["read_share"], short["part_summaries"]) == (1, 1, None)
    assert long["read_tokens"] == pytest.approx(tokens_in(text), rel=0.01)
    assert long["summary"] and long["label"] and long["prompt_tokens"] > long["read_tokens"]
    assert site.count("steps WHERE kind = 'combine'") > 1
    assert site.json("stats", "last")["documents_per_hour"] == pytest.approx(
        7200 / site.json("stats", "last")["wall_seconds"]
    )
    assert f"Part {len(long['part_summaries'])}: " in site("results", "last", "--parts").stdout


@pytest.mark.slow
def test_finished_parts_survive_a_killed_worker(site):
    site.inject_faults()
    site.settings |= {"lease_seconds": 3, "slots": 1}
    site.folder({"stall": ""}, "home")
    site.submit(site.folder({"long.txt": f"{paragraphs(60)}\n\nSTALL here."}))
    worker = site.start("worker")
    until(
        lambda: site.count("steps JOIN parts ON step_id = id WHERE state = 'running' AND content LIKE '%STALL%'"),
        "the last part",
    )
    worker.kill()
    done = site.sql("SELECT id, attempt FROM steps WHERE state = 'succeeded' ORDER BY id")
    assert len(done) > 3
    release(site)
    site("worker", "--until-idle")
    assert site.check_books()["long.txt"]["state"] == "succeeded"
    assert site.sql("SELECT id, attempt FROM steps ORDER BY id")[: len(done)] == done


@pytest.mark.parametrize("limit", [200, 5000])
def test_a_row_says_how_much_was_read_and_a_full_read_does_not_reuse_it(site, tokens_in, limit):
    text = paragraphs(100)
    folder = site.folder({"long.txt": text, "short.txt": "A word."})
    shown = site.do(folder, "--labels", "a,b", "--max-input-tokens", limit)
    long, short = site.check_books().values()
    assert 0.8 * limit < long["read_tokens"] <= limit and short["read_share"] == 1
    assert long["read_share"] == pytest.approx(long["read_tokens"] / tokens_in(text), rel=0.02)
    assert f"first {long['read_share']:.0%} read" in shown
    again = site.rows(site.submit(folder, "--labels", "a,b", "--max-input-tokens", limit))["long.txt"]
    assert (again["reused"], again["read_share"]) == (True, long["read_share"])
    assert site.rows(site.submit(folder, "--labels", "a,b"))["long.txt"]["state"] == "queued"


@pytest.mark.slow
def test_a_real_model_carries_each_part_of_a_long_document_into_its_summaries(site, smol):
    names = ("ferry-merger.txt", "tennis-injury.txt")
    text = "\n\n".join("# " + (EXAMPLES / name).read_text() for name in names)
    with Model.without_weights(smol) as model:
        taken = 2048 - Reader(model, new_task(2), Limits(1, 2048, 256)).room_tokens
        site.settings["context_tokens"] = taken + len(model.vocabulary.plain(text)) * 3 // 4
    site.do(site.folder({"long.txt": text}), "--model", smol)
    row = site.check_books()["long.txt"]
    first, *_, last = (summary.lower() for summary in row["part_summaries"])
    assert "ferry" in first and "champion" in last
    assert row["summary"].endswith(".") and row["review"] is None


def test_parts_that_gave_no_summary_are_not_passed_over_in_silence(tiny):
    part, task = (
        {"share": 0.5, "read_tokens": 10, "language": None, "script": None, "passages": [], "is_thread": False},
        new_task(1),
    )
    evidence = {"text": "The pump ran.", "start": 0, "end": 13}
    parts = [part | {"summary": "The pump ran.", "passages": [evidence]}, part | {"summary": ""}]
    with Model.load(tiny["qwen3moe"]) as model:
        reader = Reader(model, task, Limits(1, 2048, 256))
        begun = steps.begin(reader, task, StepInput("The pump ran.", 1, parts=parts))
        assert "empty summary" in begun.outcome().error
        begun = steps.begin(reader, task, StepInput("The pump ran.", 1, parts=parts))
        begun.reading.branches[0].text = "The pump ran."
        assert begun.outcome().answers["summary_doubt"] == "1 of its 2 parts gave no summary."
        assert "empty summary" in steps.begin(reader, task, StepInput("", 1, parts=parts[1:])).error

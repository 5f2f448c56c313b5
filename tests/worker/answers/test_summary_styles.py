"""What is kept of a written summary, and the evidence in each style."""

import shutil
from types import SimpleNamespace

import pytest

from jobs.errors import UsageError
from jobs.store import leases
from jobs.store.step_types import StepInput
from jobs.task import Task
from tests.support import sample_files
from tests.support.records import ANSWER, new_shift, new_task, take
from tests.support.site import EXAMPLES
from worker.answers import steps
from worker.answers.reader import Reader
from worker.engine.model import Model
from worker.models.sizing import Limits
from worker.spans.passages import passages
from worker.spans.support import is_clear

LEASE = (
    "The Landlord lets the second floor of 9 Mill Road to Fenwick Tools. "
    "The rent is £18,000 a year, payable quarterly in advance. The Tenant shall not sublet the premises."
)


@pytest.mark.parametrize(
    ("passage", "sentence"),
    [
        (
            "The tenant shall pay a rent of £42,000 a year, payable quarterly.",
            "The tenant shall pay a rent of £42,000 quarterly.",
        ),
        ("The tenant shall pay a rent of £42,000 for each floor.", "The tenant shall pay a rent of £42,000."),
        ("If the tenant misses two payments, the lease will end.", "The lease will end."),
        ("Mr Hale denies that Ms Roy took the money.", "Ms Roy took the money."),
        ("The fee is $12.50 per hour.", "The fee is $1,250 per hour."),
        ("The total to pay is £840 by 1 April.", "The total to pay is $840 by 1 April."),
        ("The employee must pay the cost.", "The employer must pay the cost."),
        ("Wir akzeptieren das Angebot nicht.", "Wir akzeptieren das Angebot."),
    ],
)
def test_a_sentence_that_has_a_passages_words_but_not_its_meaning_is_not_clearly_supported(passage, sentence):
    [nearest] = passages(passage)
    assert is_clear(passage, nearest) and not is_clear(sentence, nearest)


@pytest.fixture(scope="module")
def answer_to(tiny):
    """The answers of a step on which the model has written `draft`."""
    with Model.without_weights(tiny["qwen3moe"]) as model:

        def answer(draft, step=None, **options):
            task = new_task(2, **options)
            begun = steps.begin(Reader(model, task, Limits(1, 4096, 256)), task, step or StepInput(LEASE))
            begun.reading.branches[0].text = draft
            return begun.outcome().answers

        yield answer


TRUE = "The Landlord lets the second floor of 9 Mill Road."


@pytest.mark.parametrize(
    "false",
    [
        "The rent is £18,000 quarterly.",
        "The rent is £81,000 a year, payable quarterly in advance.",
        "The Tenant shall sublet the premises.",
    ],
)
def test_checked_keeps_a_supported_sentence_and_quotes_in_place_of_another(answer_to, false):
    found = answer_to(f"{TRUE} {false}", summary_style="checked")
    kept, replaced = found["summary_sentences"]
    assert (kept["text"], kept["quoted"], replaced["quoted"]) == (TRUE, False, True)
    assert replaced["text"] in LEASE and false.split()[1] in replaced["text"] and "summary_doubt" not in found


def test_written_has_evidence_and_is_marked_for_weak_support(answer_to):
    draft = f"{TRUE} Fenwick pays £18,000 each quarter."
    found = answer_to(draft, summary_style="written")
    assert found["summary"] == draft and "weak support" in found["summary_doubt"]
    assert any("£18,000 a year" in one["text"] for one in found["summary_sentences"][1]["evidence"])
    assert "summary_doubt" not in answer_to(TRUE, summary_style="written")


@pytest.mark.parametrize(("rent", "is_doubted"), [("18.000", False), ("81.000", True)])
def test_a_translation_is_checked_by_its_figures_alone(answer_to, rent, is_doubted):
    found = answer_to(f"Die Miete beträgt {rent} Pfund im Jahr.", summary_style="written", language="German")
    assert ("summary_doubt" in found) == is_doubted


NEW, OLD = (
    "I cannot agree to any of that this year, nor in the next.",
    "The rent will rise to £900 from the first of May next year.",
)
THREAD = f"Subject: Re: Rent\nFrom: Bob Ray <bob@example.com>\n\n{NEW}\n\n"
THREAD += f"On 3 March 2027 at 10:15, Ann Lee <ann@example.com> wrote:\n> {OLD}"


def test_a_written_sentence_that_draws_on_an_earlier_mail_is_marked(answer_to):
    assert "earlier mail" in answer_to(OLD, StepInput(THREAD), summary_style="written")["summary_doubt"]
    assert "summary_doubt" not in answer_to(NEW, StepInput(THREAD), summary_style="written")


def test_checked_quotes_a_thread_so_that_each_sentence_has_its_author(answer_to):
    found = answer_to(OLD, StepInput(THREAD), summary_style="checked")
    assert found["summary"] == f"Bob Ray (Rent): {NEW} Earlier from Ann Lee: {OLD}"


@pytest.mark.parametrize("style", ["written", "checked"])
def test_the_summary_of_a_long_thread_is_marked_unless_it_is_quoted(answer_to, style):
    part = answer_to(NEW, StepInput(THREAD, number=1), summary_style=style) | {"share": 1}
    assert "earlier mail" in answer_to(NEW, StepInput(NEW, 1, parts=[part]), summary_style=style)["summary_doubt"]


@pytest.mark.parametrize(
    ("options", "style"),
    [
        ({}, "quoted"),
        ({"labels": "a,b", "summary_style": " Checked"}, "checked"),
        ({"language": "ko"}, "written"),
        ({"instructions": "Name the sum."}, "written"),
        ({"instructions": "Name the sum.", "summary_style": "quoted"}, "quoted"),
    ],
)
def test_the_style_that_options_imply(options, style):
    assert Task.parse(options).columns()["options"]["summary_style"] == style


@pytest.mark.parametrize("options", [{"summary_style": "short"}, {"summary_style": "quoted", "language": "German"}])
def test_a_style_that_cannot_be_is_refused(options):
    with pytest.raises(UsageError, match=options["summary_style"]):
        Task.parse(options)


def evidence_of(row):
    assert row["summary_sentences"] and all(one["evidence"] for one in row["summary_sentences"])
    return [span for one in row["summary_sentences"] for span in one["evidence"]]


@pytest.mark.parametrize("style", ["quoted", "checked", "written"])
def test_evidence_is_where_extract_prints_it_in_short_long_and_paged_documents(site, style):
    site.settings["context_tokens"] = 1536
    pages = [f"Page {n} tells of pump {n}, which ran all night." if n != 2 else "" for n in range(1, 5)]
    long = "\n\n".join(f"Hall {n} 서울. The pump in it ran for {n} hours, and then it stopped." for n in range(60))
    files = {"a.pdf": sample_files.pdf(pages), "b.txt": "\n\n".join(filter(None, pages)), "long.txt": long}
    folder = site.folder(files | {"c.zip": sample_files.archive({"in.txt": LEASE.encode()})})
    site.do(folder, "--summary-style", style)
    rows = site.check_books()
    assert len(rows["long.txt"]["part_summaries"]) > 2 and rows["b.txt"]["reused"]
    for name in (*files, "c.zip/in.txt"):
        text = site("extract", folder / name).stdout if name in files else LEASE
        for span in evidence_of(rows[name]):
            assert text[span["start"] : span["end"]] == span["text"]
            assert span["page"] == (int(span["text"].split()[1]) if name == "a.pdf" else None)
    site("forget", folder)
    assert site.count("documents WHERE summary_sentences IS NOT NULL OR page_starts IS NOT NULL") == 0


@pytest.mark.skipif(not shutil.which("tesseract"), reason="apt-get install tesseract-ocr")
def test_a_scans_evidence_has_its_page(site):
    pages = ["", "", "The boiler was inspected and it passed."]
    site.do(site.folder({"scan.pdf": sample_files.pdf(pages, scanned={2})}), "--ocr")
    assert [(span["page"], span["start"]) for span in evidence_of(site.rows()["scan.pdf"])] == [(3, 0)]


def test_new_only_redoes_summaries_only_for_other_options(site):
    folder = site.folder(2)
    job = site.submit(folder, "--summarize", "--labels", "a,b")
    shift = new_shift(site.database, job)
    leases.finish(site.database, shift, take(site.database, shift), ANSWER)
    assert site.rows(site.submit(folder, "--summarize", "--labels", "a,b", "--new-only")) == {}
    assert len(site.rows(site.submit(folder, "--sentences", 3, "--labels", "a,b", "--new-only"))) == 2


def test_a_summary_of_an_earlier_version_is_made_again():
    task = Task.parse({"summarize": True})
    stored = task.columns()
    assert task.is_covered_by(Task.of_job(SimpleNamespace(**stored)))
    del stored["options"]["summary_version"]
    assert not task.is_covered_by(Task.of_job(SimpleNamespace(**stored)))


def test_a_real_model_quotes_whole_sentences_of_the_document(site, smol):
    text = (EXAMPLES / "ferry-merger.txt").read_text()
    site.do(site.folder({"ferry.txt": text}), "--model", smol)
    row = site.rows()["ferry.txt"]
    quotes = [" ".join(one["evidence"][0]["text"].split()) for one in row["summary_sentences"] if one["quoted"]]
    assert [quote in row["summary"] and quote in " ".join(text.split()) for quote in quotes] == [True, True]
    assert "ferry" in row["summary"].lower() and row["summary"].endswith(".") and row["review"] is None

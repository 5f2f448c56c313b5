"""What is quoted, what is kept of a written summary, and the evidence for both."""

import shutil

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
from worker.spans.quoting import Quoter
from worker.spans.support import is_clear

LEASE = (
    "The Landlord lets the second floor of 9 Mill Road to Fenwick Tools. "
    "The rent is £18,000 a year, payable quarterly in advance. The Tenant shall not sublet the premises."
)
INVOICE = """Corran Glass Ltd
INVOICE 5512
Date: 2 March 2027

| Item | Net |
|---|---|
| Panes, 12 | £700.00 |

Subtotal £700.00
Total due £840.00
Please pay by 1 April 2027.

Your previous balance of £2,100.00 was paid on 9 February. Thank you for your custom."""


def quotes(text, draft, count=2):
    return [one.line for one in Quoter(text).choose(draft, count)]


def test_an_invoice_is_told_by_its_heading_and_its_total_though_the_model_dwells_on_the_old_balance():
    assert quotes(INVOICE, "Corran Glass has a previous balance of £2,100.00, paid on 9 February.") == [
        "Corran Glass Ltd INVOICE 5512",
        "Total due £840.00 Please pay by 1 April 2027.",
    ]


def test_a_korean_bill_is_told_likewise():
    text = "청구서\n공급자: 솔빛상사\n\n늘 이용해 주셔서 감사합니다.\n\n"
    text += "합계: 550,000원\n대금은 2027년 2월 5일까지 송금해 주시기 바랍니다."
    heading, wanted = quotes(text, "솔빛상사의 청구서입니다.")
    assert heading == "청구서 공급자: 솔빛상사" and "550,000원" in wanted and "2월 5일까지" in wanted


def test_a_request_brings_along_the_sum_that_it_speaks_of_and_a_sum_its_label():
    text = "Dear Ann,\n\nThe oak table\n\nWe met on 2 May 2027. "
    text += "The balance is £386.40. Could you let us have it by 22 May?"
    assert quotes(text, "Ann is to reply.") == ["The oak table", text[text.index("The balance") :]]
    assert "Please pay £448.56 by 21 Oct 2026" in quotes(
        "Gas bill\n\nLast bill\n£512.18\n\nPlease pay\n£448.56\nby 21 Oct 2026", ""
    )


def test_a_table_is_told_by_its_header():
    assert quotes("id,name,town\n1,Ann,Leeds\n2,Bob,York", "Bob lives in York.")[0] == "id,name,town"


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        (
            "It rained. Tom proposed a new kiln for the north works. The board rejected the idea. Lunch followed.",
            "rejected",
        ),
        ("It rained. Tom Hale runs the firm. He wants a new kiln for the north works. Lunch followed.", "Tom Hale"),
        ("It rained.\n\nTom proposed a new kiln for the north works.\n\nThe idea was rejected.\n\nLunch.", "rejected"),
        ("It rained.\n\nWe will not buy:\n- a van\n- a new kiln for the north works\n\nLunch followed.", "not buy"),
        ("It rained. The roof fell in. This means a new kiln for the north works. Lunch followed.", "roof"),
    ],
)
def test_a_quote_brings_along_what_keeps_it_from_misleading(text, needed):
    [quote] = quotes(text, "There will be a new kiln for the north works.", 1)
    assert needed in quote and "rained" not in quote and "Lunch" not in quote


def test_an_earlier_mail_below_a_reply_is_not_quoted_as_the_reply():
    text = "Subject: Order\n\nThe order is cancelled as of today.\n\n> Please pay £4,000 by 1 April 2027 for the order."
    assert quotes(text, "Pay £4,000 for the order.")[1] == "The order is cancelled as of today."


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


def test_a_long_documents_quotes_come_from_all_over_it(answer_to):
    texts = [f"The pump in hall {n} ran all night. Nobody came to see." for n in range(6)]
    parts = [
        answer_to("The pump ran.", StepInput(text, number=n + 1, offset=100 * n), summary_style="quoted")
        | {"share": 1 / 6}
        for n, text in enumerate(texts)
    ]
    found = answer_to(
        "The pumps in hall 0 and hall 1 ran.", StepInput("Notes.", 1, parts=parts), summary_style="quoted"
    )
    first, last = (one["evidence"][0]["start"] for one in found["summary_sentences"])
    assert first < 300 <= last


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


def test_a_real_model_quotes_whole_sentences_of_the_document(site, smol):
    text = (EXAMPLES / "ferry-merger.txt").read_text()
    site.do(site.folder({"ferry.txt": text}), "--model", smol)
    row = site.rows()["ferry.txt"]
    assert [one["quoted"] and one["text"] in " ".join(text.split()) for one in row["summary_sentences"]] == [True, True]
    assert "ferry" in row["summary"].lower() and row["summary"].endswith(".") and row["review"] is None

"""What a search finds, the same on both databases, and what the index keeps of a deleted text."""

import itertools
import string
import subprocess

import pytest
from sqlalchemy import select, text

from jobs.errors import UsageError
from jobs.review.edits import Edit, correct
from jobs.store import leases, removal, scans, submission
from jobs.store.erasure import erase
from jobs.store.forget import forget
from jobs.store.search import has_words, text_index
from jobs.store.search.words import terms_by_slice
from jobs.store.states import State
from jobs.store.submission import NewDocument, NewJob
from jobs.store.tables import documents
from tests.support.answered import answered_job
from tests.support.records import document, new_job, new_shift, new_task, outcome_of, take

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

TEXTS = [
    "Invoice INV-2027-001: pay £918.44 to the Café Müller, Straße 5, Łódź, or O\u2019Brien near you.",
    "INV-2027-002 and PO-2027-001: 918 boxes, 44 crates, 91.844 kg. Write to ana@example.org",
    "제3조 공사대금을 1,200,000원으로 한다. \u1107\u1169\u110c\u1173\u11bc\u1100\u1173\u11b7은 없다.",
    "현대 금속은 대금 지급을 금지한다.",
    "本合同的付款期\n限为三十天。請求書を送ります。\uff21\uff22\uff23 ｶﾞｽ",
    "ใบแจ้งหนี้ค่าไฟฟ้า किराया ΟΔΌΣ Счёт İSTANBUL con\xadtract",
]
FOUND = {
    (0,): "invoice|INVO|INV-2027-001|inv2027-001|918.44|£918.44|918,44|cafe MULLER|café|strasse|lodz|o'brien|NEAR",
    (1,): "ana@example.org|example.org|crates 44|AND|1.txt boxes",
    (0, 1): "2027-001|inv-2027|918",
    (2,): "공사대금|공사대금을|제3조|1200000|1,200,000원|보증금",
    (2, 3): "대금|금|한다",
    (3,): "대금 지급",
    (4,): "付款|付款期限|期限为三十天|請求書|天|abc|ガス",
    (5,): "ไฟฟ้า|किराया|οδος|счет|istanbul|contract",
    (): "INV-2027-003|918.45|대금지|款付|invoice crates|invoice OR crates|कराया|カス",
}


def found(database, words, in_texts=True):
    with database.read() as connection:
        matches = select(documents.c.id - 1).where(has_words(connection, words, in_texts))
        return tuple(connection.scalars(matches.order_by(documents.c.id)))


def test_words_are_found_in_texts_of_any_script(database):
    new_job(database, TEXTS)
    wanted = {words: rows for rows, queries in FOUND.items() for words in queries.split("|")}
    assert {words: found(database, words) for words in wanted} == wanted


def test_a_query_is_never_syntax(database):
    new_job(database, ["plain words", "other words"])
    for words in (
        '"plain',
        "plain*",
        "-plain",
        "^plain",
        "(plain",
        "plain:*",
        "!plain",
        "plain'",
        "plain\\",
        "plain\0",
    ):
        assert found(database, words) == (0,), words
    for words in ("%", "_", "*", "'", '"', "\\", "&", "terms:plain", "plain NOT other", "a\ud800q", "가" * 9000, "·"):
        assert found(database, words) == (), words[:20]
    assert found(database, " ") == (0, 1)
    with pytest.raises(UsageError, match="at most 20 words"):
        found(database, " ".join(string.ascii_lowercase))


def test_texts_are_not_searched_for_one_who_may_not_read_them(database):
    new_job(database, ["salary"])
    assert (found(database, "salary", in_texts=False), found(database, "0.TXT", in_texts=False)) == ((), (0,))


def test_answers_are_found_as_they_are_shown_and_as_they_are_corrected(database):
    answered_job(database)
    wanted = {
        "2027-03-06": (0, 1),
        "EUR 900": (0,),
        "6 march": (0, 1),
        "임대료": (2,),
        "LETTER": (0,),
        "confidence": (),
    }
    assert {words: found(database, words, in_texts=False) for words in wanted} == wanted
    correct(database, 1, Edit(label="bill", fields={"total": "KRW 77000"}, summary="Réglé."))
    for words in ("KRW 77,000", "77000", "bill regle", "krw brightwater paid"):
        assert found(database, words) == (0,), words
    assert found(database, "letter") == found(database, "EUR") == ()
    correct(database, 1, Edit(undo=True))
    assert (found(database, "KRW"), found(database, "regle"), found(database, "EUR letter")) == ((), (), (0,))


def test_copies_and_reused_answers_are_found_and_their_text_is_indexed_once(database):
    task = new_task(2, ("a", "Büro"))
    shift = new_shift(database, new_job(database, ["same words"] * 2, task, use_cache=True))
    answer = outcome_of("a", 0.9, {"a": -0.1, "Büro": -0.2}, "Déjà vu.", labels=["a", "Büro"])
    leases.finish(database, shift, take(database, shift), answer)
    new_job(database, ["same words"], task, use_cache=True)
    assert found(database, "same deja buro") == (0, 1, 2)
    removal.delete_job(database, 1)
    assert found(database, "same deja buro") == (2,)


def test_a_path_is_found_in_any_form(database):
    submission.submit(database, NewJob(new_task(2)), [document("Re\u0301sume\u0301/\u1107\u1169.txt", "text")])
    assert found(database, "RÉSUMÉ/보") == (0,)


def test_a_text_with_more_words_than_a_tsvector_holds_is_found_by_any_of_them(database):
    words = ["".join(letters) + "-ending" for letters in itertools.product("abcdefghijklmnopqr", repeat=4)]
    new_job(database, [" ".join(words) + " " + "x" * 50_000, "aaaa"])
    assert found(database, f"{words[0]} {words[50_000]} {words[-1]} {'x' * 3000}") == (0,)


@pytest.mark.parametrize("filler", ["a ", "漢"])
def test_a_word_at_the_end_of_a_slice_is_whole_in_some_slice(filler):
    for length in range(19_980, 20_005):
        slices = terms_by_slice((filler * length)[:length] + "。付款期限 " + filler * 500)
        assert any({"付款期", "款期限"} <= set(terms.split()) for terms in slices)


def test_a_scan_is_found_once_ocr_has_read_it(database):
    scan = NewDocument("a.pdf", "/a.pdf", State.QUEUED, text_digest="scan", pages=("typed page", b"picture"))
    submission.submit(database, NewJob(new_task(2)), [scan])
    assert found(database, "scanned") == ()
    for _ in range(2):  # Two jobs may read the same page.
        with database.write() as connection:
            scans.save_page(connection, "scan", 2, "scanned page")
    assert found(database, "typed scanned") == (0,)


def left_of(database, *words):
    """Another process reads the files: closing them here would drop this process's locks on them."""
    data = subprocess.check_output(["cat", *database.file.parent.glob("nightmill.db*")])
    return [word for word in words if word.encode() in data]


# The index leaves out the start that a term shares with the one before it, so only the rest is looked for.
SECRET, TRACES = "ZQUAGGA 횡령액 7QOKAPI", ("quagga", "령액", "qokapi")


@on_sqlite
@pytest.mark.parametrize("others", [0, 1, 1200])
@pytest.mark.parametrize("way", ["forget", "delete", "keep_nights"])
def test_no_word_of_a_removed_text_stays_in_sqlites_file(database, way, others):
    kept = [f"ordinary letter {number}" for number in range(others)]
    new_job(database, [SECRET, *kept], source="/folder")
    assert left_of(database, *TRACES) == list(TRACES)
    if way == "forget":
        forget(database, ["/folder/0.txt"])
        assert erase(database)
    else:
        night = new_job(database, ["next", *kept], source="/folder")
        with database.write() as connection:
            connection.execute(text("UPDATE jobs SET state = 'finished'"))
            connection.execute(text("UPDATE documents SET state = 'succeeded'"))
        assert removal.delete_job(database, 1) if way == "delete" else removal.retire_nights(database, night, 1)
    assert left_of(database, *TRACES) == []
    assert (found(database, "zquagga"), len(found(database, "ordinary"))) == ((), others)


@on_sqlite
def test_a_text_that_now_gives_other_terms_is_erased_all_the_same(database, monkeypatch):
    new_job(database, [SECRET, "ordinary"])
    monkeypatch.setattr(text_index, "terms_by_slice", lambda content: [f"{content.lower()} more"])
    forget(database, ["/folder/0.txt"])
    assert erase(database) and left_of(database, *TRACES) == []
    assert found(database, "ordinary") == (1,)


def test_a_forgotten_row_is_found_by_none_of_its_answers(database):
    answered_job(database)
    forget(database, ["/folder/0.txt"])
    assert (found(database, "EUR"), found(database, "brightwater")) == ((), (1, 2))
    new_job(database, ["a new text"])
    assert (found(database, "new"), found(database, "brightwater")) == ((3,), (1, 2))


@pytest.mark.parametrize("way", ["forget", "delete"])
def test_long_texts_are_removed_a_few_in_each_transaction(database, monkeypatch, way):
    new_job(database, [f"letter {number:03}" for number in range(5)])
    monkeypatch.setattr(removal, "_BATCH_BYTES", 20)
    counts, withdraw = [], text_index.withdraw

    def counting(connection, digests):
        counts.append(len(connection.execute(digests).all()))
        withdraw(connection, digests)

    monkeypatch.setattr(text_index, "withdraw", counting)
    if way == "forget":
        forget(database, ["/folder"])
    else:
        removal.delete_job(database, 1)
    assert (counts, found(database, "letter")) == ([2, 2, 1], ())

"""What search takes, and what its index costs, on made-up documents of about 3 KB with answers. A fifth are Korean."""

import argparse
import random
import statistics
import string
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import accumulate
from pathlib import Path
from unittest import mock

from sqlalchemy import bindparam, update

from jobs.results.filters import Filter
from jobs.results.row import result_page
from jobs.settings import Settings
from jobs.store import submission
from jobs.store.database import Database, batched
from jobs.store.erasure import erase
from jobs.store.forget import forget
from jobs.store.schema import open_database
from jobs.store.search.answers import with_searched
from jobs.store.tables import documents
from jobs.task.field_lists import typed_field
from tests.support import records, servers

_SEARCHES = {
    "a word in most texts": "invoice",
    "three such words": "invoice payment the",
    "one letter": "t",
    "a word in one text": "quagga",
    "a word in none": "zzzyzzx",
    "an id": "INV-2027-00077",
    "Korean, in a fifth of the texts": "대금",
    "Korean, in one text": "지체상금",
    "a sum as it is shown": "GBP 1,077.44",
}
_TASK = records.new_task(2, ("bill", "letter"), fields=(typed_field("total:money"), typed_field("due:date")))


def _texts(count: int) -> Iterator[str]:
    """Yield texts whose words follow Zipf's law, from a vocabulary of 100,000 in each language."""
    draw = random.Random(0)
    syllables = [chr(code) for code in draw.sample(range(0xAC00, 0xD7A4), 800)]
    english = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 8))) for _ in range(100_000)]
    korean = ["".join(draw.choices(syllables, k=draw.randint(2, 4))) for _ in range(100_000)]
    english[:3], korean[0] = ("the", "invoice", "payment"), "대금을"
    odds = list(accumulate(1 / rank for rank in range(1, 100_001)))
    for number in range(count):
        vocabulary, length = (english, 470) if number % 5 else (korean, 300)
        words = draw.choices(vocabulary, cum_weights=odds, k=length)
        sums = " ".join(f"£{draw.randrange(10**6) / 100:,.2f}" for _ in range(8))
        yield f"INV-2027-{number:05} {' '.join(words)} {sums}{' Quagga 지체상금을' if number == 77 else ''}"


def _answers(number: int, text: str) -> dict[str, object]:
    place = {"start": 0, "end": 9, "page": None, "confidence": 0.9}
    total = {"value": 1000 + number + 0.44, "currency": "GBP", "text": f"£{1000 + number}.44", **place}
    fields = {"total": total, "due": {"value": "2027-01-15", "text": "15 January 2027", **place}}
    sentences = [{"text": text[15:215], "quoted": False, "evidence": []}]
    answers = {"label": "bill", "confidence": 0.9, "summary": text[15:215], "summary_sentences": sentences}
    vector = random.Random(number).randbytes(512).hex()
    return with_searched(answers | {"fields": fields, "vector": vector, "state": "succeeded", "row": number + 1})


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _store(database: Database, texts: list[str]) -> str:
    seconds = _seconds(partial(records.new_job, database, texts, _TASK))
    for numbers in batched(range(len(texts))):
        with database.write() as connection:
            rows = [_answers(number, texts[number]) for number in numbers]
            connection.execute(update(documents).where(documents.c.id == bindparam("row")), rows)
    database.scrub()
    if database.file:
        size_bytes = database.file.stat().st_size
    else:
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")  # as autovacuum does within minutes
            size_bytes = connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar_one()
    return f"{seconds:.1f} s, and {size_bytes / 1e6:,.0f} MB with the answers"


def _search(database: Database, words: str) -> int:
    with database.read() as connection:
        return result_page(connection, 1, Filter(words=words, in_texts=True), 0, 100).total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000)
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    texts = list(_texts(options.count))
    with ExitStack() as stack:
        server = stack.enter_context(closing(servers.Postgres())) if options.postgresql else None

        def new_database() -> Database:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            settings = Settings(home=home, database_url=server.new_database() if server else None)
            return stack.enter_context(closing(open_database(settings)))

        print(f"| {options.count:,} documents | Takes |\n|---|---|")
        with mock.patch.object(submission, "terms_by_slice", lambda text: []):
            print(f"| storing them without the index | {_store(new_database(), texts)} |", flush=True)
        database = new_database()
        print(f"| storing them | {_store(database, texts)} |", flush=True)
        for name, words in _SEARCHES.items():
            seconds = statistics.median(_seconds(partial(_search, database, words)) for _ in range(3))
            print(f"| {name} | {seconds:.2f} s for {_search(database, words):,} rows |", flush=True)
        seconds = _seconds(partial(forget, database, ["/folder/77.txt"])) + _seconds(partial(erase, database))
        print(f"| forgetting one, and erasing it | {seconds:.1f} s |")


if __name__ == "__main__":
    main()

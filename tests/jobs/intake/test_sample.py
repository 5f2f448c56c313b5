"""The random sample of `suggest`."""

from collections import Counter

from jobs.intake.sample import OPENING_CHARACTERS, draw
from jobs.store.states import State
from jobs.store.submission import NewDocument


def document(path, text=None):
    text = f"Text {path}" if text is None else text
    return NewDocument(str(path), "/file", State.QUEUED, text_digest=text or None, text=text or None)


def paths(sample):
    return [opening.path for opening in sample.openings]


def test_every_row_of_a_table_has_the_same_chance_whatever_their_order():
    rows = [document(number) for number in range(100)]
    drawn = Counter(int(path) // 25 for seed in range(200) for path in paths(draw([rows], 10, seed)))
    assert drawn.total() == 2000 and all(420 < drawn[quarter] < 580 for quarter in range(4))
    assert draw([rows], 10, 1) == draw([rows[::-1]], 10, 1) != draw([rows], 10, 2)
    assert draw([rows], 10, 1).is_partial


def test_a_repeated_text_is_drawn_once_and_only_its_opening_is_kept():
    long = "word " * 10_000
    sample = draw([[document("b", long)], [document("a", long)], [document("c")], [document("d", "")]], 10, 1)
    assert (paths(sample), sample.documents, sample.duplicates, sample.is_partial) == (["a", "c"], 3, 1, False)
    assert sample.openings[0].text == long[:OPENING_CHARACTERS]


def test_reading_ends_with_a_full_sample_but_not_at_the_first_mailbox():
    mailbox = [document(f"mail {number}") for number in range(50)]
    sample = draw([mailbox, *([document(number)] for number in range(1000))], 10, 1)
    assert (sample.read_files, sample.documents, len(sample.openings)) == (10, 59, 10)


def test_files_without_text_are_made_up_for_but_not_without_end():
    assert draw(([document(number, None if number % 2 else "")] for number in range(1000)), 10, 1).read_files == 20
    assert draw(([document(number, "")] for number in range(1000)), 10, 1).read_files == 50

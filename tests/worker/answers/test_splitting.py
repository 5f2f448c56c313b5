"""Cutting a text by token count. Here a token is a byte."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.answers.splitting import head, split

PIECES = ["Word", "word", " ", " ", ". ", "\n", "\n\n", "# ", "서버", "。", "=" * 300, "😀" * 40, "Dr. "]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=300).map("".join)


def count(text):
    return len(text.encode())


@given(TEXTS, st.integers(128, 600))
def test_the_parts_make_up_the_text_and_none_is_too_long(text, most):
    parts = split(text, count, most)
    assert "".join(parts) == text
    assert all(0 < count(part) <= most for part in parts)
    assert len(parts) <= 1 + 3 * count(text) / most


@given(TEXTS, st.integers(16, 600))
def test_a_head_is_within_its_limit_and_not_far_short(text, most):
    taken = count(text[: head(text, count, most)])
    assert min(count(text), most / 2) <= taken <= most


def test_cuts_fall_at_the_strongest_boundary_nearby():
    sentence = "The pump ran all night, as Dr. Green had asked. "
    sections = [f"# Part {number}\n\n" + f"{sentence * 3}\n\n" * 10 for number in range(4)]
    assert split("".join(sections), count, 1800) == sections
    wrapped = "The pump ran all\nnight and the\nboiler too. " * 100
    assert all(part.rstrip().endswith("too.") for part in split(wrapped, count, 500))


@pytest.mark.parametrize("run", [".", "。", " ", ". ", "\n", "!)"])
def test_a_very_long_run_of_punctuation_is_split_like_any_text(run):
    text = f"Start{run * 200_000}end"
    assert "".join(split(text, len, 2048)) == text


def test_each_character_is_counted_once():
    counted = []
    text = "The pump ran all night. " * 20_000
    split(text, lambda piece: counted.append(len(piece)) or len(piece), 2048)
    assert sum(counted) == len(text)

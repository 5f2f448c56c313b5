"""From whatever a model writes to a labels file that reads back."""

import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.intake.option_files import labels_in_file
from jobs.results.labels_file import labels_as_toml, write_new_file
from worker.suggest.names import distinct_names, tidy_description, tidy_name

AWKWARD = ['"', "\\", "\n", "\r", "\x7f", "\0", "\u2028", "\u202e", "#", " = ", "[x]", "Sport", "SPORT", "ß", "İ", "가"]
WRITTEN = st.text(max_size=200) | st.lists(st.sampled_from(AWKWARD), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (" Sports", "sports"),
        (" Business/Financial\n\nExplanation", "business and financial"),
        (' **"Mortgage Documents".**', "mortgage"),
        ("\n1. HR & Payroll, Pensions", "HR and payroll"),
        (" Card-related Documents", "card"),
        (" Biliary Stenting and", "biliary stenting"),
        (" 임대 계약.", "임대 계약"),
        (" ../../etc", ""),
        (" 2027", ""),
        (" Common words", ""),
    ],
)
def test_a_name_is_the_first_that_the_model_gives(written, name):
    assert tidy_name(written) == name


@pytest.mark.parametrize(
    ("written", "description"),
    [
        (" film, music, and celebrity news. They", "Film, music, and celebrity news"),
        (" currency exchange, specifically the rouble", "Currency exchange"),
        (" leases and rents belong in this folder.", "Leases and rents"),
        (" rent, deposits, keys, notice, repairs, rent, rent, rent", "Rent, deposits, keys, notice, repairs"),
        (" parks, trees, trees, trees", "Parks, trees"),
        (":\n\n1. Debt collection\n2. Fees", "Debt collection"),
        (" loans, payments, and", "Loans, payments"),
        (" ...", ""),
        (" the bank folder", ""),
    ],
)
def test_a_description_is_the_general_part_of_the_first_sentence(written, description):
    assert tidy_description(written) == description


def test_groups_of_one_category_are_told_apart_by_subject_then_by_keyword_then_by_number():
    broad = ["politics", "sport", "sport", "sport", "sport", "", ""]
    close = ["elections", "rugby", "football", "football", "football", "", ""]
    words = [["vote"], ["try"], ["goal"], ["football", "cup"], [], ["rent"], []]
    names = ["politics", "rugby", "football", "football (cup)", "football 2", "rent", "group 1"]
    assert distinct_names(broad, close, words) == names


@given(st.lists(st.tuples(WRITTEN, WRITTEN, WRITTEN, WRITTEN), min_size=2, max_size=6))
def test_whatever_is_written_gives_a_file_with_just_those_labels(tmp_path_factory, groups):
    broad, close, described, comments = zip(*groups, strict=True)
    names = distinct_names([*map(tidy_name, broad)], [*map(tidy_name, close)], [[text] for text in comments])
    descriptions = list(map(tidy_description, described))
    text = labels_as_toml(zip(names, descriptions, comments, strict=True))
    labels = labels_in_file(write_new_file(tmp_path_factory.mktemp("labels") / "labels.toml", text))
    assert list(labels.items()) == list(zip(names, descriptions, strict=True))


def test_a_name_that_is_taken_by_a_file_or_a_dead_link_gets_a_number(tmp_path):
    (tmp_path / "labels.toml").write_text("edited")
    (tmp_path / "labels-2.toml").symlink_to(tmp_path / "nowhere")
    written = write_new_file(tmp_path / "labels.toml", "new")
    assert (written.name, written.read_text(), stat.S_IMODE(written.stat().st_mode)) == ("labels-3.toml", "new", 0o600)
    assert (tmp_path / "labels.toml").read_text() == "edited" and not (tmp_path / "nowhere").exists()

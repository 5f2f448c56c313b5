"""Task options and label files, as people type and save them."""

import json
import unicodedata
from types import SimpleNamespace

import pytest

from jobs.errors import UsageError, keyword_for
from jobs.intake.option_files import labels_in_file
from jobs.store.reuse import NO_ANSWERS
from jobs.store.tables import documents
from jobs.task import KINDS, Task
from jobs.task.label import DOUBT_BELOW
from jobs.task.reply import Reply
from tests.support.records import new_task
from worker.answers import summary
from worker.answers.reader import ASKERS

LABELS = {"lease": "Renting of land: by the year", "tax return": "", "정치": "선거와 국회에 관한 글, 그리고 정당"}
LINES = "lease: Renting of land: by the year\ntax return\n정치: 선거와 국회에 관한 글, 그리고 정당\n"
TOML = 'lease = "Renting of land: by the year"\n"tax return" = ""\n"정치" = "선거와 국회에 관한 글, 그리고 정당"\n'
CSV = 'lease,Renting of land: by the year\r\ntax return,\r\n정치,"선거와 국회에 관한 글, 그리고 정당"\r\n'


@pytest.mark.parametrize(
    ("options", "task"),
    [
        ({}, new_task(2)),
        ({"labels": "a,b", "min_confidence": "0"}, new_task(0, ("a", "b"))),
        ({"labels": "a,b"}, new_task(0, ("a", "b"))),
        ({"sentences": 3, "labels": " tax  return , Law,,c"}, new_task(3, ("tax return", "Law", "c"))),
        ({"summarize": True, "labels": unicodedata.normalize("NFD", "정치，경제")}, new_task(2, ("정치", "경제"))),
        *(({"language": typed}, new_task(2, language="Korean")) for typed in ("ko", "korean", "한국어", "ko_KR.UTF-8")),
        ({"language": "Swahili"}, new_task(2, language="Swahili")),
        (
            {"labels": "a,b", "instructions": "Name\r\nthe parties."},
            new_task(2, ("a", "b"), instructions="Name the parties."),
        ),
        *(
            ({"labels": "a,b", "min_confidence": typed}, new_task(0, ("a", "b"), min_confidence=0.8))
            for typed in ("0.8", ".8", "0,8", "80%", "80 %")
        ),
        ({"ocr": True}, new_task(2, ocr_language="eng")),
        ({"ocr_language": "kor, eng"}, new_task(2, ocr_language="kor+eng")),
    ],
)
def test_task_options_as_typed(options, task):
    stored = Task.parse(options).columns()
    # These have tests of their own.
    defaults = {"summary_style": "", "learn": False, "scorer_version": 0, "summary_version": 0}
    defaults["min_confidence"] = task.columns()["options"]["min_confidence"]
    assert stored | {"options": stored["options"] | defaults} == task.columns()


@pytest.mark.parametrize(
    ("options", "is_optional"),
    [({}, True), ({"no_ocr": False}, True), ({"no_ocr": True}, False), ({"ocr": False}, False), ({"ocr": True}, False)],
)
def test_ocr_is_left_to_the_machine_unless_an_option_settles_it(options, is_optional):
    task = Task.parse(options)
    assert task.is_ocr_optional == is_optional and task.reuse_keys == Task.parse({}).reuse_keys


def test_an_ocr_language_wins_over_ocr_false_but_cannot_go_with_no_ocr():
    assert Task.parse({"ocr_language": "kor", "ocr": False}) == Task.parse({"ocr_language": "kor"})
    with pytest.raises(UsageError, match="cannot go with"):
        Task.parse({"ocr_language": "deu", "no_ocr": True})


@pytest.mark.parametrize(
    ("options", "is_covered"),
    [({"labels": "a,b"}, False), ({"fields": ["urgency:low,high"]}, False), ({"fields": ["due:date"]}, True)],
)
def test_a_job_from_before_the_scorer_does_not_stand_in_for_labels_or_choices(options, is_covered):
    task = Task.parse(options)
    stored = task.columns()
    assert task.is_covered_by(Task.of_job(SimpleNamespace(**stored)))
    del stored["options"]["scorer_version"], stored["options"]["choices_version"]
    assert task.is_covered_by(Task.of_job(SimpleNamespace(**stored))) == is_covered


@pytest.mark.parametrize(("typed", "least"), [(None, DOUBT_BELOW), ("0", 0), ("0.9", 0.9)])
def test_doubtful_labels_are_marked_unless_told_otherwise_and_that_asks_the_model_no_more(typed, least):
    [label] = Task.parse({"labels": "a,b", "min_confidence": typed}).questions
    assert label.review_below() == {"confidence": least}


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        *(("labels.txt", LINES.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp949")),
        ("labels.txt", f"# Ours\r\n\r\n{LINES}".replace("\nt", " \r\n- t").replace("정치: ", "정치\t").encode()),
        ("labels.txt", LINES.replace("lease: ", "lease = ").replace("정치: ", "정치:").encode()),
        ("labels.TOML", TOML.encode("utf-8-sig")),
        ("labels.toml", TOML.replace(" = ", "\xa0=\xa0").encode()),
        ("labels.toml.txt", TOML.replace("\n", "\r\n").encode()),
        ("labels.toml", f"[labels]\n{TOML}".encode()),
        ("labels.toml", "".join(f'["{name}"]\ndescription = "{text}"\n' for name, text in LABELS.items()).encode()),
        ("labels.toml", "".join(f'[[label]]\nname = "{n}"\ndescription = "{t}"\n' for n, t in LABELS.items()).encode()),
        *(("labels.csv", CSV.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "cp949")),
        ("labels.CSV", f"Label,Description\r\n{CSV},\r\n".encode()),
        ("labels.csv", "".join(f"{name};{text}\n" for name, text in LABELS.items()).encode()),
        ("labels.csv", ("sep=;\nid;description;name\n" + "".join(f"1;{t};{n}\n" for n, t in LABELS.items())).encode()),
        ("labels.tsv", "".join(f"{name}\t{text}\n" for name, text in LABELS.items()).encode("utf-16")),
        ("labels.json", json.dumps(LABELS).encode()),
        ("labels.txt", json.dumps({"labels": LABELS}, indent=2, ensure_ascii=False).encode("utf-8-sig")),
        ("labels.json", json.dumps([{"label": n, "description": t or None} for n, t in LABELS.items()]).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_labels_file_is_the_same_however_it_was_saved(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved)
    assert labels_in_file(tmp_path / name) == LABELS


@pytest.mark.parametrize(
    ("name", "saved"),
    [("a.csv", "lease,loan\n"), ("a.csv", "Label\nlease\nloan\n"), ("a.json", '["lease", "loan"]')],
)
def test_a_labels_file_may_have_names_alone(tmp_path, name, saved):
    (tmp_path / name).write_text(saved)
    assert labels_in_file(tmp_path / name) == {"lease": "", "loan": ""}


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("a.json", '{"lease": "a", "lease": "b", "loan": ""}', "twice"),
        ("a.json", '{"lease": "a", "loan": 1}', "not a name with a description"),
        ("a.json", '["lease", "loan"', "Write them as"),
        ("a.json", "3", "neither a table nor a list"),
        ("a.csv", "1,lease,Land\n2,loan,Money", "more than two columns"),
    ],
)
def test_an_ambiguous_labels_file_names_the_cause(tmp_path, name, saved, cause):
    (tmp_path / name).write_text(saved)
    with pytest.raises(UsageError, match=cause):
        labels_in_file(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("a.toml", "lease = Renting", "line 1"),
        ("a.toml", "lease = 1\nloan = 2", "not a name with a description"),
        ("a.toml", '[lease]\ndescripton = "x"\n[loan]', "descripton"),
        ("a.toml", "labels = " + "[" * 5000, "not a list of labels"),
        ("a.txt", "lease\nLease: again", "duplicate"),
        ("a.txt", "lease, loan", "one a line"),
        ("a.txt", "lease\n: no name", "has no label"),
        ("a.txt", "x\n" * 600_000, "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_labels_file_is_refused_with_the_cause(tmp_path, name, content, phrase):
    (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=phrase):
        labels_in_file(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "name", "script"),
    [
        ("The board agreed to replace the boiler before the winter, at a cost of four thousand.", "English", "Latin"),
        (
            "Der Vorstand hat beschlossen, den Heizkessel noch vor dem Winter für viel Geld zu ersetzen.",
            "German",
            "Latin",
        ),
        ("Kubernetes cluster의 storage 비용은 다음 달부터 오릅니다.", "Korean", "Hangul"),
        ("取締役会は冬の前にボイラーを交換することに合意した。", "Japanese", "Japanese"),
        ("董事会同意在冬天之前更换锅炉。", "Chinese", "Chinese"),
        (
            "Совет директоров согласился заменить котёл до начала зимы, чтобы не остаться без тепла.",
            "Russian",
            "Cyrillic",
        ),
    ],
)
def test_a_summary_is_wanted_in_the_documents_language_and_doubted_in_another_script(text, name, script):
    wanted = summary.detect_language(text)
    assert wanted == summary.named_language(name) == summary.TargetLanguage(name, script)
    assert summary.doubt_about(text, wanted) is None
    assert summary.doubt_about("Η συνεδρίαση έληξε.", wanted) == f"The summary is in Greek script, not {script}."


@pytest.mark.parametrize("text", ["Total 12,50", "=====", "Re: Pump"])
def test_too_little_text_is_not_taken_for_a_foreign_language(text):
    assert summary.detect_language(text).language in (None, "English")


def test_the_kinds_of_answer_share_no_name_and_each_has_its_columns_and_its_asker():
    for names in (lambda kind: vars(kind()), lambda kind: kind.columns, lambda kind: kind.part_keys):
        every = [name for kind in KINDS for name in names(kind)]
        assert len(set(every)) == len(every)
    assert set(NO_ANSWERS) <= set(documents.c.keys()) and {*ASKERS, Reply} == set(KINDS)
    assert sum(kind.rereads for kind in KINDS) == 1


def test_each_interface_spells_an_errors_options_but_not_what_the_user_typed():
    error = UsageError.naming("{fields} needs {labels|labels_file}, not {!r}.", "--fast {ocr}")
    assert str(error) == "--field needs --labels or --labels-file, not '--fast {ocr}'."
    assert error.spelled(keyword_for) == "`fields` needs `labels` or `labels_file`, not '--fast {ocr}'."
    assert error.spelled(keyword_for, hidden={"labels_file"}) == "`fields` needs `labels`, not '--fast {ocr}'."

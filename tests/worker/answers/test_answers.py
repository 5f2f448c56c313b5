"""Reading labels and summaries out of scripted logits."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.inference import EMBEDDER
from tests.support.records import new_task
from tests.support.scripted import BYTES, END, play
from worker.answers.label_scores import LabelTree, Scoring
from worker.answers.reader import Reader
from worker.answers.writing import Writing, echoes, token_limit
from worker.engine.model import Model
from worker.models.sizing import Limits
from worker.spans.sentences import sentence_ends


def score(labels, answers):
    scoring = Scoring(LabelTree(labels, BYTES), [])
    assert play(scoring.feed, answers) <= scoring.most_tokens + sum(scoring.copies_tokens)
    return {label: math.exp(value) for label, value in scoring.raw_scores().items()}


@pytest.mark.parametrize(
    "chances",
    [
        {"business": 0.2, "politics": 0.5, "sport": 0.3},
        {"nervous system": 0.1, "neoplasms": 0.3, "nervous habits": 0.6},
        {"tax": 0.3, "tax return": 0.6, "tax return form": 0.1},
        {"tax": 0.7, "tax return": 0.3},
        {"정치": 0.25, "정보 기술": 0.6, "경제": 0.15},
    ],
)
def test_each_label_gets_the_probability_that_the_model_gives_it(chances):
    answers = {f" {label}": chance for label, chance in chances.items()}
    assert score(list(chances), answers) == pytest.approx(chances, abs=1e-4)


@pytest.mark.parametrize(
    ("label", "others"),
    [
        ("the law", [" the weather", " the lawyer"]),
        ("art", [" article"]),
        ("it", [" it is a letter"]),
        ("정치", [" 정보", " 정치인"]),
    ],
)
def test_a_label_collects_nothing_from_answers_that_only_begin_as_it_does(label, others):
    answers = {f" {label}": 0.05, f" {label}.": 0.05, " sport\n": 0.2} | dict.fromkeys(others, 0.7 / len(others))
    assert score([label, "sport"], answers) == pytest.approx({label: 0.1, "sport": 0.2}, abs=1e-4)


def test_labels_that_begin_alike_are_told_apart_though_the_model_wants_neither():
    found = score(["the law", "the arts"], {" the weather": 1.0, " the law": 1e-5, " the arts": 3e-5})
    assert found["the arts"] / found["the law"] == pytest.approx(3, rel=0.01)


def test_an_unlikely_label_is_not_followed_to_its_end():
    scoring = Scoring(LabelTree(["sport", "x" * 90], BYTES), [])
    assert play(scoring.feed, {" sport": 1.0}) == len(" sport")


def test_a_capital_letter_is_the_same_answer_and_other_answers_count_for_nothing():
    found = score(["sport", "law"], {" Sport": 0.2, " sport": 0.1, " law": 0.1, " weather": 0.6})
    assert found == pytest.approx({"sport": 0.3, "law": 0.1}, abs=1e-4)


def summarize(answer, sentences):
    summary = Writing(BYTES, [], sentences)
    play(summary.feed, {answer: 1.0})
    return summary


@pytest.mark.parametrize(
    ("answer", "sentences", "expected"),
    [
        (" One is here. Two is here. Three is here.", 2, "One is here. Two is here."),
        (" Only one.", 3, "Only one."),
        (" 예산이 늘었다. 서버를 바꾼다. 끝.", 2, "예산이 늘었다. 서버를 바꾼다."),
        ("会议结束了。预算通过了。", 1, "会议结束了。"),
        (" First line.\n\nSecond line.\n", 2, "First line. Second line."),
        ("\n1. Sales rose.\n2. Costs fell.\n3. More.", 2, "Sales rose. Costs fell."),
        ("\n- Sales rose.\n- Costs fell.", 2, "Sales rose. Costs fell."),
        (" Sales rose. And then" + " on" * 200, 2, "Sales rose."),
    ],
)
def test_a_summary_ends_at_a_sentences_end(answer, sentences, expected):
    assert summarize(answer, sentences).text == expected


def test_a_summary_that_never_ends_a_sentence_shows_that_it_was_cut():
    summary = summarize(" ".join(map(str, range(500))), 1)
    assert summary.text.endswith("…") and summary.cut_short
    assert len(summary.tokens) == token_limit(1)


@pytest.mark.parametrize(
    "opening",
    [
        " Here is a summary of the document:\n\n",
        " Sure! Here's a concise summary. ",
        "Certainly, here are the key points: ",
        "<think>The user wants this. It is short.</think>\n",
        "Okay, let me summarize the text. ",
        "Okay, so I need to figure out what this is. ",
        "Here is a summary of the U.S. report 3.2: ",
        "Voici un résumé : ",
        "**Summary:** ",
        "## Summary\n",
        " 다음은 문서의 요약입니다. ",
    ],
)
@pytest.mark.parametrize("sentences", [1, 2])
def test_openings_and_reasoning_are_left_out_and_count_as_no_sentence(opening, sentences):
    expected = " ".join(["Sales rose.", "Costs fell."][:sentences])
    assert summarize(f"{opening}Sales rose. Costs fell. More.", sentences).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "Here is where the pipe burst.",
        "Sure Start centres will close.",
        "Summary judgment was refused.",
        "Talks resumed on two issues: pay and hours.",
        "The summary lists two risks: fire and flood.",
        "The following is a summary judgment against Acme.",
        "We need to reform sentencing, as long sentences do not deter.",
        "The user wants a lighter sentence for his son.",
        "We will summarize the evidence on statins.",
        "The paper shows that <think> tags help.",
        "3. Oktober ist der Tag.",
        "The debt is 1,000,000,000,000 won, a very, very large sum.",
    ],
)
def test_a_summary_that_only_looks_like_an_opening_or_a_loop_is_kept(text):
    assert summarize(f" {text}", 1).text == text


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (" Sales rose." + " Costs fell." * 30, "Sales rose. Costs fell."),
        (" Sales rose. Costs fell. Sales rose.", "Sales rose. Costs fell."),
        (" Sales rose in the north" + " and the south" * 30, "Sales rose in the north and the south…"),
        (" 예산은" + " 늘고 또" * 50, "예산은 늘고 또…"),
        ("<think>" + " ".join(map(str, range(500))), ""),
    ],
)
def test_a_loop_is_stopped_and_left_out(answer, expected):
    assert summarize(answer, 3).text == expected


def test_a_summary_does_not_repeat_words_that_only_the_question_has():
    words = [" It", " runs", " from", " beginning", " to", " end", " well", "."]
    vocabulary = SimpleNamespace(markers={8}, piece=lambda token: words[token].encode(), text=words.__getitem__)

    def written(document):
        summary = Writing(vocabulary, [], 1, barred=echoes(vocabulary, [2, 3, 4, 5], document))
        feeds = [summary.feed]
        while feeds:
            logits = np.zeros(9, np.float32)
            logits[6], logits[summary.tokens[-1] + 1 if summary.tokens else 0] = 1, 2
            feeds = feeds[0].then(logits)
        return summary.text

    assert "beginning to" not in written("A pump.")
    assert written("It runs from beginning to end.") == "It runs from beginning to end well."


def test_a_model_that_would_stop_at_once_is_made_to_answer():
    summary = Writing(BYTES, [], 1)
    logits = np.zeros(END + 1, np.float32)
    logits[END], logits[ord("A")] = 9, 5
    assert summary.feed.then(logits)[0].tokens == [ord("A")]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Brown met Dr. Green at 3.30 p.m. on Monday.", " They left."],
        ["Profit was $1.5bn, up 4.2%.", " Shares rose."],
        ["The U.S. Senate voted.", " It passed in the U.S.", " The end."],
        ["He said, “It is over.”", " She agreed!", " Did they?", " Yes."],
        ["J. R. Hartley wrote to Acme Inc. about No. 7.", " Nothing came."],
        ["See example.com or v2.1 for more.", " Done."],
        [
            "Apple Inc. CEO Cook met Acme Corp. Chairman Lee on Mar. 3 at 9 a.m. GMT.",
            " It was at Acme Ltd.",
            " He left.",
        ],
        ["2024. 3. 5. 회의에서 예산을 정했다.", " 끝이다."],
        ["Er kam am 3. Oktober.", " Sie ging 2019.", " Gut."],
        ["They won 3-1.", " 40 fans cheered."],
    ],
)
def test_sentences_are_told_from_abbreviations_and_numbers(sentences):
    ends = [len("".join(sentences[:count])) for count in range(1, len(sentences))]
    assert sentence_ends("".join(sentences)) == ends


def test_a_reply_is_embedded_without_the_history_that_it_quotes(tiny):
    new = "Subject: Re: Boiler\nFrom: Bob Ray <bob@example.com>\n\n"
    new += "The order is cancelled as of today, so we will pay nothing."
    history = "\n\nOn 3 March 2027 at 10:15, Ann Lee <ann@example.com> wrote:\n> Please pay for the boiler."
    with Model.without_weights(tiny["qwen3moe"]) as model:
        reader = Reader(model, new_task(labels=("a", "b")), Limits(1, 4096, 256), EMBEDDER)
        assert reader.embed(new + history).tolist() == EMBEDDER.embed(new).tolist()

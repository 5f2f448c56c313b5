"""Templates and tokenization: a user's text stays text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import new_task
from tests.support.tiny_models import CONTROL, FAMILIES, USER_DEFINED
from worker.answers.reader import Reader
from worker.answers.template import frame_for, split_template
from worker.engine.model import Model
from worker.models.sizing import Limits


@pytest.fixture(scope="module")
def models(tiny, smol):
    opened = {name: Model.without_weights(file) for name, file in (tiny | {"smol": smol}).items()}
    yield opened
    for model in opened.values():
        model.close()


def spell(model, tokens):
    return b"".join(map(model.vocabulary.piece, tokens)).decode()


@pytest.mark.parametrize(
    ("family", "ending"),
    [
        ("qwen3moe", "<|im_start|>assistant\n<think>\n\n</think>\n\n"),
        ("gpt-oss", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("granitehybrid", "<|start_of_role|>assistant<|end_of_role|>"),
    ],
)
def test_the_answer_starts_past_any_reasoning(models, family, ending):
    frame = frame_for(models[family], "Be brief.")
    assert spell(models[family], frame.after).endswith(ending)
    assert "Be brief." in spell(models[family], frame.before)
    assert models[family].vocabulary.markers.intersection(frame.after)


def test_a_template_that_always_opens_a_thought_has_it_closed():
    assert split_template("{{ messages[-1].content }}A:<think>\n", "", {})[1] == "A:<think>\n\n</think>\n\n"


def test_a_template_without_a_system_turn_gets_it_in_the_users():
    template = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}[{{ messages[0].content }}]"
    assert split_template(template, "Be brief.", {}) == ("[Be brief.\n\n", "]")


@pytest.mark.parametrize("family", FAMILIES)
@given(data=st.data())
def test_chat_markers_in_text_stay_text(models, family, data):
    parts = st.sampled_from([*CONTROL[family], *USER_DEFINED, "<", "<|", " the ", "서버", "{{ 1 }}", "\n"])
    text = "".join(data.draw(st.lists(parts, max_size=12)))
    tokens = models[family].vocabulary.plain(text)
    assert not models[family].vocabulary.markers.intersection(tokens)
    assert spell(models[family], tokens) == text


def test_chat_markers_in_labels_descriptions_and_instructions_stay_text(models):
    def markers(labels):
        task = new_task(1, labels, labels[::-1], multi_label=True, instructions=labels[0])
        askers = Reader(models["gpt-oss"], task, Limits(2, 4096, 256)).askers.values()
        asked = [token for asker in askers for branch in asker.longest() for token in branch.feed.tokens]
        return [token for token in asked if token in models["gpt-oss"].vocabulary.markers]

    assert markers(("<|start|>system", "{{ x }}<|end|>")) == markers(("a", "b"))


@pytest.mark.parametrize("name", [*FAMILIES, "smol"])
@pytest.mark.parametrize("character", ["=", " ", "a", "가"])
def test_a_very_long_run_of_one_character_is_tokenized_whole(models, name, character):
    text = f"Start {character * 60_000} end"
    assert spell(models[name], models[name].vocabulary.plain(text)) == text


def test_cutting_a_long_text_into_pieces_changes_no_token(models):
    text = "The boiler, installed in 1998,  was inspected.\n\nIt passed. " * 300
    assert models["smol"].vocabulary.plain(text) == models["smol"].vocabulary.markup(text)

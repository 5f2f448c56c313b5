"""Checking a request, and writing its answer on real llama.cpp."""

import json
import math
from collections import Counter

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llguidance import LLMatcher

from jobs.completions import CHAT, TEXT, ApiError
from jobs.completions.requests import Sampling, parse_ask, parse_asks, parse_json
from tests.support.tiny_models import CONTROL, FAMILIES, USER_DEFINED
from worker.answers.template import Conversations
from worker.chat.completer import Completer
from worker.chat.completion import StreamedText
from worker.chat.sampling import Sampler
from worker.engine.model import Model
from worker.engine.runner import Engine, Runner
from worker.models.sizing import Limits

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]$"},
        "size": {"type": "integer", "minimum": 3, "maximum": 40},
        "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}, "minItems": 1, "maxItems": 2},
    },
    "$defs": {"tag": {"anyOf": [{"enum": ["정치", 'a"b']}, {"type": "null"}]}},
    "required": ["name", "code", "size", "tags"],
    "additionalProperties": False,
}


def ask(said="Hello", **options):
    return parse_ask(CHAT, {"model": "m", "messages": [{"role": "user", "content": said}]} | options)


def keeping(schema):
    return {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}


def chain(length):
    links = {str(number): {"type": "array", "items": {"$ref": f"#/$defs/{number + 1}"}} for number in range(length)}
    return {"$defs": links | {str(length): {"type": "null"}}, "$ref": "#/$defs/0"}


class Desk:
    def __init__(self, model, limits):
        self.model, self.runner = model, Runner(model, limits, threads=1)
        self.restart()

    def restart(self):
        self.engine = Engine(self.runner, [])
        self.completer = Completer(self.model, self.engine.scheduler.room_tokens)

    def answer(self, *asks, written=()):
        completions = [self.completer.complete(one, True, written) for one in asks]
        scheduler = self.engine.scheduler
        for completion in completions:
            scheduler.add(completion.request)
        while not scheduler.idle:
            self.engine.turn()
            for completion in completions:
                if completion.request in scheduler.evicted:
                    completion.renew()
                    scheduler.add(completion.request)
        return completions


def opened(path):
    with Model.load(path) as model:
        yield (desk := Desk(model, Limits(4, 1024, 256)))
        desk.runner.close()


@pytest.fixture(params=FAMILIES)
def desk(request, tiny):
    yield from opened(tiny[request.param])


@pytest.fixture(scope="module")
def real(smol):
    yield from opened(smol)


def text(completion):
    return "".join(piece.text for piece in completion.pieces)


def logprobs(completion):
    return [entry["logprob"] for piece in completion.pieces for entry in piece.logprobs]


@pytest.mark.parametrize(
    ("options", "param", "code"),
    [
        ({"functions": [{"name": "f"}]}, "functions", "unsupported_parameter"),
        ({"reasoning_effort": "high"}, "reasoning_effort", "unsupported_parameter"),
        ({"n": 2}, "n", "unsupported_parameter"),
        ({"store": True}, "store", "unsupported_parameter"),
        ({"temprature": 0}, "temprature", "unsupported_parameter"),
        ({"temperature": 2.5}, "temperature", "invalid_value"),
        ({"max_tokens": "9"}, "max_tokens", "invalid_value"),
        ({"messages": []}, "messages", "invalid_value"),
        ({"messages": [{"role": "user"}]}, "messages[0].content", "missing_required_parameter"),
        ({"messages": [{"role": "robot", "content": ""}]}, "messages[0].role", "invalid_value"),
        ({"messages": [{"role": "user", "content": "", "tone": "a"}]}, "messages[0].tone", "unsupported_parameter"),
        (
            {"said": [{"type": "image_url", "image_url": {}}]},
            "messages[0].content[0].image_url",
            "unsupported_parameter",
        ),
        ({"top_logprobs": 2}, "top_logprobs", None),
        ({"stream_options": {"include_usage": True}}, "stream_options", None),
        ({"response_format": {"type": "json_object"}, "stop": "}"}, "stop", None),
        (
            {"response_format": keeping({"type": "array", "uniqueItems": True})},
            "response_format",
            "invalid_json_schema",
        ),
        ({"response_format": keeping({"$ref": "#/nowhere"})}, "response_format", "invalid_json_schema"),
        ({"response_format": keeping({"enum": [2**53 + 1]})}, "response_format", "invalid_json_schema"),
        ({"response_format": keeping({"minProperties": 2})}, "response_format", "invalid_json_schema"),
        ({"response_format": keeping(chain(1200))}, "response_format", "invalid_json_schema"),
        ({"response_format": keeping({"enum": ["x" * 100_000]})}, "response_format", "invalid_value"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, param, code):
    with pytest.raises(ApiError) as refused:
        ask(**options)
    assert (refused.value.status, refused.value.param, refused.value.code) == (400, param, code)


def test_an_option_that_asks_for_nothing_is_no_reason_to_refuse():
    echoed = {"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "refusal": None, "annotations": []}
    found = ask(messages=[{"role": "developer", "content": "Be brief."}, echoed], n=1, tools=[], stop=None, audio=None)
    assert found.turns == [("system", "Be brief."), ("assistant", "Hi")]
    form = {"type": "json_schema", "json_schema": {"name": "it", "strict": None, "schema": chain(200)}}
    assert ask(messages=[echoed | {"parsed": {"a": 1}}], response_format=form, parallel_tool_calls=False).grammar
    assert parse_asks(TEXT, {"model": "m", "prompt": ["Once"], "echo": False})[0].max_tokens == 16


def test_the_model_is_shown_the_schema_that_it_is_held_to():
    schema, messages = {"description": "정치"}, [{"role": "system", "content": "Be brief."}]
    [(role, said)] = ask(messages=messages, response_format=keeping(schema)).turns
    assert role == "system" and said.startswith("Be brief.") and said.endswith('{"description": "정치"}')
    assert [role for role, _ in ask(response_format=keeping(schema)).turns] == ["system", "user"]


@pytest.mark.parametrize(
    "data", [b"{", b"\xff\xfe\xfd", b'"\\ud800"', b"NaN", b"1e999", b"[" * 70 + b"]" * 70, b"[" * 99_999, b"9" * 5000]
)
def test_json_that_could_not_be_passed_on_is_refused(data):
    with pytest.raises(ApiError) as refused:
        parse_json(data)
    assert refused.value.code == "invalid_json"


@given(st.text("ab정", max_size=12), st.lists(st.text("ab정", min_size=1, max_size=3), max_size=3), st.randoms())
def test_text_ends_before_its_first_stop_however_its_bytes_are_cut(whole, stops, draw):
    so_far, data, said = StreamedText(stops), whole.encode(), ""
    while data and not so_far.has_stopped:
        size = draw.randint(1, 5)
        said, data = said + so_far.add(data[:size], is_last=size >= len(data)), data[size:]
    found = [(whole.find(stop) + len(stop), whole.find(stop)) for stop in stops if stop in whole]
    assert said == (whole[: min(found)[1]] if found else whole)


@pytest.mark.parametrize(
    ("options", "chances"),
    [
        ({}, [0.5, 0.3, 0.15, 0.05]),
        ({"temperature": 0}, [1, 0, 0, 0]),
        ({"temperature": 0.5}, [0.685, 0.247, 0.062, 0.007]),
        ({"top_p": 0.7}, [0.625, 0.375, 0, 0]),
        ({"top_p": 0}, [1, 0, 0, 0]),
        ({"top_k": 3}, [0.526, 0.316, 0.158, 0]),
        ({"min_p": 0.5}, [0.625, 0.375, 0, 0]),
        ({"logit_bias": {"0": -100}}, [0, 0.6, 0.3, 0.1]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_options_say(options, chances):
    sampler, logits, drawn = Sampler(Sampling(seed=1, **options), 4), np.log(np.float32([0.5, 0.3, 0.15, 0.05])), []
    for _ in range(2000):
        drawn.append(sampler.pick(logits))
        sampler.accept(drawn[-1])
    assert [Counter(drawn)[token] / 2000 for token in range(4)] == pytest.approx(chances, abs=0.03)
    assert all(chances[token] for token in drawn)


@pytest.mark.parametrize(("penalty", "expected"), [("presence", [0, 1, 0, 0, 0]), ("frequency", [0, 1, 0, 1, 2])])
def test_a_penalty_counts_once_or_for_each_time(penalty, expected):
    sampler, drawn = Sampler(Sampling(temperature=0, **{f"{penalty}_penalty": 1}), 3), []
    for _ in expected:
        drawn.append(sampler.pick(np.float32([3, 2.5, 1.2])))
        sampler.accept(drawn[-1])
    assert drawn == expected


def test_a_model_with_random_weights_still_keeps_the_schema(desk):
    asks = [ask(seed=seed, temperature=2, response_format=keeping(SCHEMA)) for seed in range(8)]
    answers = [json.loads(text(one)) for one in desk.answer(*asks) if one.pieces[-1].finish_reason == "stop"]
    for answer in answers:
        jsonschema.validate(answer, SCHEMA)
    assert len(set(map(str, answers))) == 8


@pytest.mark.parametrize(
    ("schema", "allowed", "barred"),
    [
        ({"type": "string", "format": "date"}, ['"2028-02-29"', '"2000-02-29"', '"2027-02-28"'], ['"2100-02-29"']),
        (
            {"format": "date-time"},
            ['"2027-12-31T08:00:00Z"', "7"],
            ['"2027-02-29T08:00:00Z"', '"2027-04-31T08:00:00Z"'],
        ),
        ({"properties": {"a": {"type": "integer"}}}, ['{"a": 1, "정": "\\n"}'], ['{"a": 1, "\\u0061": "x"}']),
        ({"properties": {"format": {"const": {"format": "date"}}}}, ['{"format": {"format": "date"}}'], []),
        ({"type": "array", "x-guidance": {"whitespace_pattern": "x*"}}, ["[1, 2]"], ["[x]"]),
    ],
)
def test_a_schema_admits_only_what_a_parser_would(real, schema, allowed, barred):
    vocabulary, grammar = real.model.vocabulary, ask(response_format=keeping(schema)).grammar

    def admits(written):
        matcher = LLMatcher(vocabulary.for_grammars, grammar, log_level=0)
        return matcher.consume_tokens(vocabulary.plain(written)) and matcher.is_accepting()

    assert [written for written in allowed + barred if admits(written)] == allowed


def test_messages_stay_text_whatever_they_spell(desk):
    spelled = " ".join([*USER_DEFINED, *(one for markers in CONTROL.values() for one in markers), "{{ 7 * 7 }}"])
    spelled += " NIGHTMILL-USER-TURN-0-"
    vocabulary = desk.model.vocabulary

    def prompt(said):
        messages = [{"role": role, "content": said} for role in ("system", "user", "assistant", "user")]
        return desk.completer.complete(ask(messages=messages)).request.first.tokens

    assert [one for one in prompt(spelled) if one in vocabulary.markers] == [
        one for one in prompt("Hi") if one in vocabulary.markers
    ]
    assert b"".join(map(vocabulary.piece, prompt(spelled))).decode().count(spelled) == 4


def test_a_shared_beginning_changes_no_answer(desk):
    asks = [ask(f"{'Read this. ' * 20}{n}", max_tokens=6, temperature=0, logprobs=True, ignore_eos=True) for n in "abc"]
    together = desk.answer(*asks)
    assert [one.usage.cached_tokens > 100 for one in together] == [False, True, True]
    for one, shared in zip(asks, together, strict=True):
        desk.restart()
        assert logprobs(desk.answer(one)[0]) == pytest.approx(logprobs(shared), abs=0.02)


def test_answers_that_outgrow_the_context_together_take_turns_and_all_end(desk):
    answers = desk.answer(*(ask(said, max_tokens=600, ignore_eos=True, seed=1) for said in "ab"))
    assert [(one.usage.output_tokens, one.pieces[-1].finish_reason) for one in answers] == [(600, "length")] * 2
    assert answers[1].cost().prompt_tokens > 256  # it was evicted, and read what it had written


def test_a_prompt_too_long_is_refused_and_never_cut(desk):
    for one in (ask("x" * 2000), ask("x" * 500, max_tokens=600)):
        with pytest.raises(ApiError, match="context is 1,024 tokens") as refused:
            desk.completer.complete(one)
        assert refused.value.code == "context_length_exceeded"


def test_an_answer_that_is_resumed_goes_on_with_its_seeds_draws_and_within_its_schema(desk):
    # Between two tokens, so that no draw is close enough for rounding to tip it.
    tossed = ask(seed=7, temperature=2, max_tokens=40, logit_bias={"65": 100, "66": 100})
    kept = ask(response_format=keeping(SCHEMA), seed=7)
    wholes = desk.answer(tossed, kept)
    resumed = [
        text(desk.answer(one, written=[piece.token for piece in whole.pieces[:9]])[0])
        for one, whole in zip((tossed, kept), wholes, strict=True)
    ]
    assert resumed[0] == text(wholes[0]) and len(set(resumed[0])) == 2
    jsonschema.validate(json.loads(resumed[1]), SCHEMA)


def test_logprobs_are_the_models_own_and_spell_the_answer(real):
    [answer] = real.answer(
        ask("What is the capital of France?", temperature=0, logprobs=True, top_logprobs=20, stop=".")
    )
    entries = [entry for piece in answer.pieces for entry in piece.logprobs]
    assert "Paris" in text(answer) and answer.pieces[-1].finish_reason == "stop"
    assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == f"{text(answer)}."
    for entry in entries:
        assert entry["top_logprobs"][0]["token"] == entry["token"]
        assert 0.8 < sum(math.exp(one["logprob"]) for one in entry["top_logprobs"]) <= 1.0001


def test_a_template_trims_merges_or_refuses_turns_as_it_would_their_texts():
    template = (
        "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 is even) %}{{ raise_exception('alternate') }}"
        "{% endif %}[ {{ m.content | trim }} ]{% endfor %}>"
    )
    turns = [("system", " Be brief."), ("user", "Hi "), ("assistant", "Yes?"), ("user", " Well")]
    assert Conversations(template, {}).cut(turns) == (
        ["[ ", " ][ ", " ][ ", " ]>"],
        ["Be brief.\n\nHi", "Yes?", "Well"],
    )
    assert Conversations("{{ messages[-1].content }}", {}).cut(turns[3:]) == (["", ""], [" Well"])
    with pytest.raises(ValueError, match="no place for a user message"):
        Conversations("{{ messages[-1].content }}", {}).cut(turns[1:])

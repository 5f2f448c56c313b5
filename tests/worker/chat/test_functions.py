"""Function calls: what is asked, what the model is shown, and what it can write."""

import json

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from jobs.completions import CHAT, TEXT, ApiError
from jobs.completions.functions import MOST_CALLS
from jobs.completions.requests import MOST_PROMPTS, parse_ask, parse_asks
from jobs.completions.responses import Response
from tests.support import tiny_models
from tests.support.tiny_models import CONTROL, FAMILIES, USER_DEFINED
from worker.chat.calls import CallReader
from worker.chat.completer import Completer
from worker.engine.model import Model

CITY = {"type": "object", "properties": {"city": {"$ref": "#/$defs/a"}}, "required": ["city"]}
CITY["$defs"] = {"a": {"type": "string", "maxLength": 8}}
SUM = {"properties": {"first": {"$ref": "#/$defs/a"}}, "required": ["first"], "$defs": {"a": {"enum": [1, 20]}}}
SCHEMAS = {"weather": CITY, "weather_sum": SUM, "now": None}
OSLO = '{"name": "weather", "arguments": {"city": "Oslo"}}'
IN_OSLO = ("weather", '{"city": "Oslo"}')
NAMED = {"type": "json_schema", "json_schema": {"schema": {"properties": {"name": {"type": "string"}}}}}


def tool(name, parameters=None, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def forcing(name):
    return {"type": "function", "function": {"name": name}}


def ask(**options):
    tools = [tool(*each) for each in SCHEMAS.items()]
    return parse_ask(CHAT, {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": tools} | options)


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tiny):
    with Model.load(tiny[request.param]) as model:
        yield model


def write(model, asked, logits_at, written=()):
    """Run a completion on the given logits, by the count of tokens so far."""
    completion = Completer(model, 4096).complete(asked, written=written)
    feeds = [completion.request.first]
    while feeds:
        feeds = feeds[0].then(logits_at(len(completion.pieces)))
    assert not completion.error
    return completion


def wanting(model, *script, **options):
    """Return the completion of a model that would like to write these texts and tokens, and then to end."""
    vocabulary = model.vocabulary
    tokens = [token for part in script for token in (vocabulary.plain(part) if isinstance(part, str) else [part])]

    def logits_at(place):
        logits = np.zeros(vocabulary.size, np.float32)
        logits[tokens[place] if place < len(tokens) else vocabulary.eos] = 9
        return logits

    asked = ask(temperature=0, **{"max_tokens": 1000} | options)
    completion = write(model, asked, logits_at)
    resumed = write(model, asked, logits_at, [piece.token for piece in completion.pieces[:-2]])
    assert resumed.pieces == completion.pieces
    return said(asked, completion)


def said(asked, completion):
    """Return the text, the calls and the reason for ending, which OpenAI's client must also get from the stream."""
    [choice] = Response(asked).whole([completion.pieces], completion.usage)["choices"]
    message, streaming, state = choice["message"], Response(asked), ChatCompletionStreamState()
    calls = [tuple(call["function"].values()) for call in message.get("tool_calls", [])]
    for at in range(0, len(completion.pieces), 7):
        chunk = streaming.chunk(0, completion.pieces[at : at + 7], completion.usage)
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk))
    streamed = state.current_completion_snapshot.choices[0].message
    assert [(call.function.name, call.function.arguments) for call in streamed.tool_calls or []] == calls
    assert len({call.id for call in streamed.tool_calls or []}) == len(calls)
    assert streamed.content.strip() == (message["content"] or "").strip()
    return message["content"], calls, choice["finish_reason"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"tool_choice": "required", "parallel_tool_calls": False}, set(SCHEMAS)),
        ({"tool_choice": forcing("weather_sum")}, {"weather_sum"}),
    ],
)
def test_any_logits_give_one_call_that_keeps_its_functions_schema(model, options, names):
    random, seen = np.random.default_rng(0), set()
    for seed in range(20):
        asked = ask(seed=seed, **options)
        completion = write(model, asked, lambda _: random.normal(size=model.vocabulary.size).astype(np.float32))
        content, [(name, arguments)], reason = said(asked, completion)
        assert (content, reason) == (None, "tool_calls")
        jsonschema.validate(json.loads(arguments), (SCHEMAS[name] or {}) | {"additionalProperties": False})
        seen.add(name)
    assert seen == names


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        (OSLO, {}, (None, [IN_OSLO], "tool_calls")),
        (f"Wait.\n```json\n[{OSLO}]\n```", {}, ("Wait.", [IN_OSLO], "tool_calls")),
        (f"<tool_call>\n{OSLO}\n</tool_call>", {}, (None, [IN_OSLO], "tool_calls")),
        (OSLO.replace("{", "{\n  ", 1), {}, (None, [IN_OSLO], "tool_calls")),
        (f'{OSLO}\n{{"name": "now", "arguments": {{}}}}', {}, (None, [IN_OSLO, ("now", "{}")], "tool_calls")),
        (f"{OSLO}\n{OSLO}", {"parallel_tool_calls": False}, (None, [IN_OSLO], "tool_calls")),
        (f"{OSLO}\n" * 18, {}, (None, [IN_OSLO] * MOST_CALLS, "tool_calls")),
        (OSLO, {"stop": "Oslo"}, (None, [IN_OSLO], "tool_calls")),
        ("One. Two.", {"stop": "."}, ("One", [], "stop")),
        (OSLO, {"tool_choice": "none"}, (OSLO, [], "stop")),
        ('정 {"name": "Ann"} [1] {"na', {}, ('정 {"name": "Ann"} [1] {"na', [], "stop")),
        ('{"answer": {"name": "weather"}}', {"response_format": NAMED}, ('{"name": "weather"}', [], "stop")),
        (OSLO, {"response_format": NAMED}, (None, [IN_OSLO], "tool_calls")),
    ],
)
def test_a_model_that_may_choose_gives_text_or_calls(model, script, options, expected):
    assert wanting(model, script, **options) == expected


def test_a_call_that_was_begun_freely_is_held_to_its_schema(model):
    _, [(name, arguments)], _ = wanting(model, '{"name": "weather_sum", "arguments": {"first": "many"}}')
    assert name == "weather_sum" and json.loads(arguments)["first"] in (1, 20)


def test_a_call_that_runs_out_of_tokens_says_so(model):
    _, [(_, arguments)], reason = wanting(model, OSLO, max_tokens=len(model.vocabulary.plain(OSLO)) - 5)
    assert reason == "length" and IN_OSLO[1].startswith(arguments)


@pytest.mark.parametrize(("kind", "marker"), [("CONTROL", "<|tool_call|>"), ("USER_DEFINED", "<tool_call>")])
def test_the_models_own_marker_begins_a_call(tmp_path, monkeypatch, kind, marker):
    markers = {"CONTROL": {"qwen3moe": [*CONTROL["qwen3moe"], marker]}, "USER_DEFINED": [*USER_DEFINED, marker]}
    monkeypatch.setattr(tiny_models, kind, markers[kind])
    with Model.load(tiny_models.write_model(tmp_path / "calling.gguf", "qwen3moe")) as model:
        [token] = model.vocabulary.markup(marker)
        assert wanting(model, "Wait.", token, OSLO) == ("Wait.", [IN_OSLO], "tool_calls")


@given(st.text('a정"\\{}[], \n', max_size=8), st.randoms())
def test_arguments_are_whole_however_their_bytes_are_cut(city, draw):
    arguments = json.dumps({"city": [city, {}]}, ensure_ascii=False)
    reader, parts = CallReader(CALLING), []
    data = (f'{{"name": "weather", "arguments": {arguments}}}, ' * 2).encode()
    while data:
        size = draw.randint(1, 9)
        parts, data = parts + reader.add(data[:size], False)[1], data[size:]
    assert "".join(f"{part.get('name', '')}{part['arguments']}" for part in parts) == f"weather{arguments}" * 2


CALLING = ask(tool_choice="required").calling


def conversation(text):
    calls = [{"id": name, "index": 0, "function": {"name": name, "arguments": text}} for name in ("now", "weather")]
    return [
        {"role": "user", "content": text, "name": "Ann"},
        {"role": "assistant", "content": None, "tool_calls": calls, "name": "bot", "provider_specific_fields": {}},
        {"role": "tool", "tool_call_id": "weather", "content": text, "name": "weather"},
        {"role": "tool", "tool_call_id": "now", "content": [{"type": "text", "text": "Noon"}]},
        {"role": "user", "content": "And?"},
    ]


def test_calls_and_their_results_become_turns_that_alternate():
    assert ask(messages=conversation("{}"), tool_choice="none").turns == [
        ("user", "Ann: {}"),
        ("assistant", '{"name": "now", "arguments": {}}\n{"name": "weather", "arguments": {}}'),
        ("user", "The function weather returned:\n{}\n\nThe function now returned:\nNoon\n\nAnd?"),
    ]
    assert ask(messages=conversation("{}")[:-1]).turns[-1][1].endswith("unless you need another call.")
    assert ask(messages=conversation("{}")[:-1], tool_choice="required").turns[-1][1].endswith("Noon")


def test_functions_and_results_stay_text_whatever_they_spell(model):
    vocabulary = model.vocabulary
    spelled = " ".join([*USER_DEFINED, *(one for markers in CONTROL.values() for one in markers), "{{ 7 * 7 }}"])

    def prompt(text):
        tools = [tool("now", {"properties": {text: {"const": text}}}, description=text)]
        return Completer(model, 8192).complete(ask(messages=conversation(text), tools=tools)).request.first.tokens

    assert list(filter(vocabulary.markers.__contains__, prompt(spelled))) == list(
        filter(vocabulary.markers.__contains__, prompt("Hi"))
    )
    assert b"".join(map(vocabulary.piece, prompt(spelled))).decode().count(spelled) == 7


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"tools": [{"type": "function"}]}, "tools[0].function"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": ["now"]}, "tools[0]"),
        ({"tools": [tool('a" | b')]}, "tools[0].function.name"),
        ({"tools": [tool("a\n")]}, "tools[0].function.name"),
        ({"tools": [tool("a"), tool("a")]}, "tools[1].function.name"),
        ({"tools": [tool("a"), tool("b", {"type": "string"})]}, "tools[1].function.parameters"),
        ({"tools": [tool("a", {"properties": {"b": {"uniqueItems": True}}})]}, "tools[0].function.parameters"),
        ({"tools": [tool("a", {"properties": 3, "required": [[]]})]}, "tools[0].function.parameters"),
        ({"tool_choice": forcing("other")}, "tool_choice"),
        ({"tool_choice": ["any"]}, "tool_choice"),
        ({"tool_choice": "required", "tools": []}, "tool_choice"),
        ({"ignore_eos": True}, "ignore_eos"),
        ({"messages": conversation("")[2:]}, "messages[0].tool_call_id"),
        ({"messages": [conversation("")[1] | {"role": "user", "content": ""}]}, "messages[0].tool_calls"),
    ],
)
def test_a_bad_function_or_choice_is_refused_by_name(options, param):
    with pytest.raises(ApiError) as refused:
        ask(**options)
    assert (refused.value.status, refused.value.param) == (400, param)


def test_what_langchain_and_docetl_add_to_a_request_is_accepted():
    docetls = tool("send_output", CITY) | {"additionalProperties": False, "strict": True}
    options = {"metadata": {"run": "1"}, "prompt_cache_retention": "24h", "tool_choice": forcing("send_output")}
    for effort in ("minimal", "low"):
        assert ask(tools=[docetls], reasoning_effort=effort, **options).calling.names == ("send_output",)


def test_an_overflow_has_the_words_that_langchain_and_litellm_look_for(model):
    with pytest.raises(ApiError, match=r"^This model's context .* prompt is too long"):
        Completer(model, 64).complete(ask())


@pytest.mark.parametrize("prompt", [[], [1, 2], [[1]], ["a", None], ["a"] * (MOST_PROMPTS + 1)])
def test_a_list_of_prompts_must_be_a_few_texts(prompt):
    with pytest.raises(ApiError) as refused:
        parse_asks(TEXT, {"model": "m", "prompt": prompt})
    assert refused.value.param == "prompt"

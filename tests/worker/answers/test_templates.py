import pytest

from tests.support.tiny_models import write_model
from worker.answers.template import frame_for, split_template
from worker.engine.model import Model, ModelError

TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"


def prompt(template):
    return "Q".join(split_template(template, "S", {}))


def ending(template):
    return split_template(template, "S", {})[1]


def with_answers(lead):
    """A template that writes `lead` before each of the assistant's answers, but not in its generation prompt."""
    return (
        "{% for m in messages %}[{{ m.role }}]{% if m.role == 'assistant' %}"
        + lead
        + "{% endif %}{{ m.content }}{% endfor %}[assistant]"
    )


@pytest.mark.parametrize(
    "is_off",
    [
        "enable_thinking is false",
        "thinking is false",
        "reasoning is false",
        "disable_reasoning",
        "thinking_mode == 'disabled'",
        "thinking_budget == 0",
        "reasoning_effort == 'no_think'",
        "reasoning_effort == 'low'",
        "reasoning_strength == 'low'",
    ],
)
def test_reasoning_is_turned_down_under_each_publishers_name(is_off):
    assert ending(TURNS + "{% if " + is_off + " %}off{% else %}on{% endif %}") == "off"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>\n", "\n</think>\n\n"),
        ("<thinking>", "</thinking>"),
        ("<maker:think>", "</maker:think>"),
        ("<think:maker>", "</think:maker>"),
        ("<maker|think_briefly>\n", "</maker|think_briefly>"),
        ("[THINK]", "[/THINK]"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
    ],
)
def test_a_thought_that_is_left_open_is_closed(opening, closing):
    assert ending(TURNS + opening + "\n" * opening.endswith("\n")) == opening + closing


@pytest.mark.parametrize("end", ["<think></think>", "</think>", "</maker:think>", "[THINK][/THINK]", "<thinker>"])
def test_what_is_no_open_thought_is_left_alone(end):
    assert ending(TURNS + end) == end


def test_reasoning_in_plain_words_is_skipped_by_its_final_marker():
    template = "Reason, then write [BEGIN FINAL RESPONSE]." + TURNS + "Steps: "
    assert ending(template) == "Steps: [BEGIN FINAL RESPONSE]\n"


@pytest.mark.parametrize("lead", [" to=user:", "<think></think>", "<|text|>"])
def test_the_answer_is_opened_as_the_template_opens_earlier_ones(lead):
    assert ending(with_answers(lead)) == "[assistant]" + lead


def test_a_template_without_a_generation_prompt_still_opens_the_answer():
    assert ending(TURNS) == "[assistant]"


@pytest.mark.parametrize(
    "lead",
    [
        " ",
        "{% if messages[-1].role == 'assistant' %}<think></think>{% endif %}",
        "{{ raise_exception('one question only') }}",
    ],
    ids=["a space", "a thought in the last answer only", "a refusal"],
)
def test_other_things_before_an_answer_are_not_copied(lead):
    assert ending(with_answers(lead)) == "[assistant]"


def test_a_system_turn_that_would_be_dropped_goes_into_the_users():
    assert prompt("{% for m in messages if m.role == 'user' %}[{{ m.content }}]{% endfor %}[") == "[S\n\nQ]["


@pytest.mark.parametrize("content", ["{{ m.content[0].text }}", "{{ '' + m.content[0]['text'] }}"])
def test_a_template_that_reads_only_typed_parts_gets_them(content):
    assert prompt("{% for m in messages %}[" + content + "]{% endfor %}[") == "[S][Q]["


def test_a_variable_that_nobody_set_adds_nothing():
    assert prompt("{{ 'a' + functions }}{{ functions + 'b' }}" + TURNS + "A:") == "ab[system]S[user]QA:"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", '{"b": "<é>", "a": 1}'),
        ("(ensure_ascii=true)", '{"b": "<\\u00e9>", "a": 1}'),
        ("(separators=(',', ':'), sort_keys=true)", '{"a":1,"b":"<é>"}'),
        ("(indent=1)", '{\n "b": "<é>",\n "a": 1\n}'),
    ],
)
def test_json_is_not_escaped_for_a_web_page(options, expected):
    assert ending(TURNS + "{{ {'b': '<é>', 'a': 1} | tojson" + options + " }}") == expected


def test_a_jobs_date_is_always_the_same_and_in_llama_cpps_forms():
    dates = "{{ date_string }}/{{ datetime }}/{{ strftime_now('%F') }}"
    assert ending(TURNS + dates) == "01 Jan 2026/Jan 01 2026/2026-01-01"


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (TURNS + "{{ 1 // 0 }}", "by zero"),
        (TURNS + "{{ range(10 ** 9) }}", "Range too big"),
        (TURNS + "{{ '{a}'.format() }}", "'a'"),
        (TURNS + "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
        (TURNS + "{{ 'from ' + messages[0].language }}", "language"),
        (TURNS + TURNS, "exactly once"),
        ("{{ raise_exception('lyrics only') if messages[0].content is string }}" + TURNS, "lyrics only"),
    ],
)
def test_a_template_that_fails_is_refused_with_the_reason(tmp_path, template, reason):
    with (
        Model.without_weights(write_model(tmp_path / "model.gguf", "qwen3moe", template)) as model,
        pytest.raises(ModelError, match=f"Cannot use the chat template of .*gguf: .*{reason}"),
    ):
        frame_for(model, "S")

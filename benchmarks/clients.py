"""Checks a running `serve --api` with the real LangChain, LiteLLM and DocETL. They need an environment of their own.

    python benchmarks/clients.py --model smollm2-135m langchain litellm

A check fails only if the protocol does. What the model said is printed, for a person to judge.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

Checks = dict[str, Callable[[], object]]
EMBEDDING = "granite-embedding"
QUESTION = "What is the weather in Lisbon?"
BILL = "Acme asks for EUR 12.50."
TOO_LONG = "word " * 40_000
LETTERS = [
    "Invoice 2291 from Brandt Plumbing. Please pay EUR 340.00 for the boiler repair by 15 February 2027.",
    "Invoice 77 from Lumen Electric: EUR 1,205.50 for rewiring the cellar, due 1 March 2027.",
    "Dear landlord, the heating in flat 4 has been cold for a week and nobody came. Yours, Mina Park",
    "I am writing to complain about the noise from the building work at night. Regards, Tom Okafor",
]


class Bill(BaseModel):
    """Record a bill."""

    sender: str = Field(max_length=30)
    euros: float


def get_weather(city: str) -> str:
    """Return the weather in a city."""
    return f"It is 19 degrees and foggy in {city}."


def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


def raises(kind: type[Exception], call: Callable[[], object]) -> str:
    try:
        call()
    except kind as error:
        return f"{type(error).__name__}: {error}"
    raise AssertionError(f"There was no {kind.__name__}.")


def present(value: object) -> object:
    assert value, "The answer is empty."
    return value


def langchain_checks(url: str, key: Any, model: str) -> Checks:
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call
    from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
    from langchain_core.exceptions import ContextOverflowError
    from langchain_core.messages import HumanMessage
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_openai import ChatOpenAI, OpenAI, OpenAIEmbeddings
    from openai import BadRequestError

    server: dict[str, Any] = {"base_url": url, "api_key": key, "max_retries": 0}
    chat = ChatOpenAI(model=model, temperature=0, max_completion_tokens=80, **server)
    embeddings = OpenAIEmbeddings(model=EMBEDDING, check_embedding_ctx_length=False, **server)
    tools = [get_weather, add]

    def streamed_calls() -> object:
        first, *rest = chat.bind_tools(tools, tool_choice="get_weather").stream(QUESTION)
        return present(sum(rest, first).tool_calls)

    def call_first(request: Any, handler: Any) -> Any:
        """Force the first call, so that the loop goes round even with a model that would never choose one."""
        return handler(request.override(tool_choice="get_weather" if len(request.messages) == 1 else "none"))

    def agent(*middleware: Any) -> object:
        done = create_agent(chat, tools, middleware=middleware, name="helper").invoke({"messages": QUESTION})
        return [each.text or each.tool_calls for each in done["messages"][1:]]

    def structured_agent(strategy: Any) -> object:
        return create_agent(chat, response_format=strategy).invoke({"messages": BILL})["structured_response"]

    def call_or_format() -> object:
        said = chat.bind_tools(tools, response_format=Bill, strict=True, parallel_tool_calls=False).invoke(BILL)
        return said.tool_calls or Bill.model_validate_json(said.text)

    def next_turn() -> object:
        called = chat.bind_tools(tools, tool_choice="get_weather").invoke(QUESTION)
        call = called.tool_calls[0]
        result = {"role": "tool", "tool_call_id": call["id"], "content": get_weather(**call["args"])}
        return chat.bind_tools(tools, tool_choice="none").invoke([QUESTION, called, result]).text

    def nearest() -> object:
        return InMemoryVectorStore.from_texts(LETTERS, embeddings).similarity_search("난방 고장", 1)[0].page_content

    def structured(method: Any) -> Callable[[], object]:
        prompt = f"{BILL} Give its sender and euros as JSON."
        return lambda: present(
            chat.with_structured_output(Bill if method != "json_mode" else None, method=method).invoke(prompt)
        )

    def bound(choice: str, prompt: str = QUESTION) -> Callable[[], object]:
        return lambda: (said := chat.bind_tools(tools, tool_choice=choice).invoke(prompt)).tool_calls or said.text

    return {
        "name, metadata and effort": lambda: (
            chat.invoke(
                [HumanMessage("Say hello.", name="Ann")], extra_body={"metadata": {"run": "1"}}, reasoning_effort="low"
            ).text
        ),
        "overflow": lambda: raises(ContextOverflowError, lambda: chat.invoke(TOO_LONG)),
        "list of prompts": lambda: OpenAI(model=model, temperature=0, max_tokens=6, **server).batch(["1, 2,", "a, b,"]),
        **{f"structured, {way}": structured(way) for way in ("function_calling", "json_schema", "json_mode")},
        **{f"tools, {choice}": bound(choice) for choice in ("get_weather", "required", "auto", "none")},
        "tools, auto, none needed": bound("auto", "Who wrote Hamlet?"),
        "tools, auto, two needed": bound("auto", "What is the weather in Lisbon and in Oslo?"),
        "tools, streamed": streamed_calls,
        "tools, next turn": next_turn,
        "tools or a format": call_or_format,
        "agent": agent,
        "agent, first call forced": lambda: agent(wrap_model_call(call_first)),
        "agent, answer by tool": lambda: structured_agent(ToolStrategy(Bill)),
        "agent, answer by format": lambda: structured_agent(ProviderStrategy(Bill)),
        "embeddings": nearest,
        "embeddings of token ids": lambda: raises(
            BadRequestError, lambda: OpenAIEmbeddings(model=EMBEDDING, **server).embed_query("Hello")
        ),
    }


def litellm_checks(url: str, key: str, model: str) -> Checks:
    import litellm

    litellm.telemetry, litellm.suppress_debug_info = False, True
    server = {"api_base": url, "api_key": key}
    tools = [{"type": "function", "function": {"name": "record_bill", "parameters": Bill.model_json_schema()}}]
    messages = [{"role": "user", "content": BILL}]

    def complete(messages: list[Any], **options: Any) -> Any:
        return litellm.completion(f"openai/{model}", messages, temperature=0, max_tokens=120, **server, **options)

    def two_turns(stream: bool) -> object:
        first = complete(messages, tools=tools, tool_choice="required", parallel_tool_calls=False, stream=stream)
        called = (litellm.stream_chunk_builder(list(first)) if stream else first).choices[0].message
        call = called.tool_calls[0]
        result = {"role": "tool", "tool_call_id": call.id, "name": call.function.name, "content": "Saved as 17."}
        after = complete([*messages, called, result], tools=tools).choices[0].message
        return Bill.model_validate_json(call.function.arguments), after.content or after.tool_calls

    def embed(**options: Any) -> object:
        made = litellm.embedding(f"openai/{EMBEDDING}", LETTERS, **server, **options)
        return [len(each["embedding"]) for each in made.data], made.usage.prompt_tokens

    return {
        "structured": lambda: Bill.model_validate_json(
            complete(messages, response_format=Bill).choices[0].message.content
        ),
        "overflow": lambda: raises(
            litellm.ContextWindowExceededError, lambda: complete([{"role": "user", "content": TOO_LONG}])
        ),
        "tools, two turns": lambda: two_turns(stream=False),
        "tools, two turns, streamed": lambda: two_turns(stream=True),
        "embeddings": embed,
    }


def docetl_checks(url: str, key: str, model: str) -> Checks:
    from docetl.runner import DSLRunner

    options = {"litellm_completion_kwargs": {"temperature": 0, "max_tokens": 200}, "timeout": 300}
    read = {
        "name": "read",
        "type": "map",
        "prompt": "Is this an invoice or a complaint, and who sent it?\n\n{{ input.text }}",
        "output": {"schema": {"kind": "enum[invoice, complaint]", "sender": "string"}},
    }
    gather = {
        "name": "gather",
        "type": "reduce",
        "reduce_key": "kind",
        "prompt": "List the senders.\n{% for letter in inputs %}- {{ letter.sender }}\n{% endfor %}",
        "output": {"schema": {"senders": "list[string]"}},
    }
    find = {"name": "find", "type": "topk", "method": "embedding", "k": 3, "keys": ["text"], "query": "repairs"}
    operations: list[dict[str, Any]] = [
        find | {"embedding_model": f"openai/{EMBEDDING}"},
        read | options,
        gather | options,
    ]

    def pipeline() -> object:
        Path("letters.json").write_text(json.dumps([{"text": text} for text in LETTERS]))
        step = {"name": "letters", "input": "letters", "operations": [each["name"] for each in operations]}
        config = {
            "default_model": f"openai/{model}",
            "default_lm_api_base": url,
            "default_embedding_api_base": url,
            "datasets": {"letters": {"type": "file", "path": "letters.json"}},
            "operations": operations,
            "pipeline": {"steps": [step], "output": {"type": "file", "path": "answers.json"}},
        }
        DSLRunner(config, max_threads=4).load_run_save()
        return present([(row["kind"], row["senders"]) for row in json.loads(Path("answers.json").read_text())])

    return {"top k, map and reduce": pipeline}


def stay_local(scratch: str, key: str) -> None:
    """Keep the clients from calling anything but the server. LiteLLM's package has tiktoken's files."""
    litellm = find_spec("litellm")
    assert litellm and litellm.origin, "Install litellm."
    os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(litellm.origin).parent / "litellm_core_utils" / "tokenizers")
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
    os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", HF_HUB_OFFLINE="1")
    os.environ.update(DOCETL_HOME_DIR=scratch, OPENAI_API_KEY=key, NO_PROXY="127.0.0.1")
    os.chdir(scratch)


def main() -> None:
    clients = {"langchain": langchain_checks, "litellm": litellm_checks, "docetl": docetl_checks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clients", nargs="+", choices=clients)
    parser.add_argument("--url", default="http://127.0.0.1:8470/v1")
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--only", default="", help="Run only the checks whose names have this text.")
    arguments, key, failures = parser.parse_args(), os.environ.get("NIGHTMILL_TOKEN", "none"), 0
    with tempfile.TemporaryDirectory() as scratch:
        stay_local(scratch, key)
        os.environ["OPENAI_BASE_URL"] = os.environ["OPENAI_API_BASE"] = arguments.url
        for client in arguments.clients:
            print(client, version(client))
            for name, check in clients[client](arguments.url, key, arguments.model).items():
                try:
                    if arguments.only in name:
                        print(f"  ok      {name}: {check()!r:.400}", flush=True)
                except Exception as error:
                    failures += 1
                    print(f"  FAILED  {name}: {error!r:.600}", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

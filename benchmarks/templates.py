"""Compare Nightmill's rendering of every chat template in a folder with llama-server's."""

import argparse
import difflib
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import httpx2

from tests.support.servers import free_port
from tests.support.tiny_models import CONTROL, write_model
from tests.support.waiting import until
from worker.answers.prompts import SYSTEM
from worker.answers.template import FAILURES, reasoning_switches, split_template

CATALOGUE_FAMILIES = re.compile("granite|gpt-oss|qwen3|smollm", re.IGNORECASE)
# The server takes these from the model, which is only there to let it start.
ARCHITECTURE = "qwen3moe"
NAMES = dict.fromkeys(("bos_token", "eos_token"), CONTROL[ARCHITECTURE][0])
QUESTION = "Is this a letter?"
EQUAL, EXTENDED = "equal", "equal, then opens the answer"


def our_prompt(file: Path) -> str | None:
    try:
        return QUESTION.join(split_template(file.read_text("utf-8"), SYSTEM, NAMES))
    except FAILURES:
        return None


def their_prompt(file: Path, program: Path, model: Path) -> str | None:
    port = free_port()
    command = [str(program), "--model", str(model), "--jinja", "--chat-template-file", str(file), "--no-warmup"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--ctx-size", "512"]
    request = {
        "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}],
        "chat_template_kwargs": reasoning_switches(file.read_text("utf-8")),
    }
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        try:
            until(lambda: server.poll() is not None or _is_ready(client), "llama-server")
            if server.poll() is not None:
                return None
            response = client.post("/apply-template", json=request)
            return str(response.json()["prompt"]) if response.is_success else None
        finally:
            server.kill()


def _is_ready(client: httpx2.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx2.TransportError:
        return False


def compare(ours: str | None, theirs: str | None) -> tuple[str, str]:
    """The verdict, and what differs."""
    if ours is None:
        return "refused by both" if theirs is None else "refused by Nightmill", ""
    if theirs is None:
        return "refused by llama-server", f"ours ends {ours[-60:]!r}"
    if ours == theirs:
        return EQUAL, ""
    if ours.startswith(theirs):
        return EXTENDED, repr(ours.removeprefix(theirs))
    edits = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return "different", "; ".join(
        f"ours {ours[a:b]!r}, theirs {theirs[c:d]!r}" for kind, a, b, c, d in edits if kind != "equal"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", type=Path, help="llama.cpp's models/templates, or any folder of .jinja files")
    parser.add_argument("llama_server", type=Path)
    options = parser.parse_args()
    if not (files := sorted(options.templates.glob("*.jinja"))):
        parser.error(f"{options.templates} holds no .jinja file")
    catalogue: Counter[str] = Counter()
    others: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        model = write_model(Path(scratch, "tiny.gguf"), ARCHITECTURE)
        for file in files:
            verdict, detail = compare(our_prompt(file), their_prompt(file, options.llama_server, model))
            (catalogue if CATALOGUE_FAMILIES.search(file.stem) else others)[verdict] += 1
            print(f"{file.stem}: {verdict} {detail}".rstrip(), flush=True)
    for name, counts in (("the catalogue's families", catalogue), ("others", others)):
        print(f"{name}: {counts.total()}", *(f"{count} {verdict}" for verdict, count in counts.items()), sep="\n  ")
    raise SystemExit(bool(catalogue.keys() - {EQUAL, EXTENDED}))


if __name__ == "__main__":
    main()

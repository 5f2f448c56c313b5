"""A request for embeddings, checked, and the form of its answer."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from jobs.completions import ApiError
from jobs.completions.checking import Strict, checked, options_of
from jobs.completions.responses import Piece

DIMENSIONS = 384
MOST_TEXTS = 2048  # as at OpenAI


class EmbeddingAsk(Strict):
    model: str = Field(min_length=1, max_length=200)
    input: list[str] = Field(min_length=1, max_length=MOST_TEXTS, repr=False)
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int = Field(DIMENSIONS, ge=1, le=DIMENSIONS)
    user: str = ""


def parse_embedding_ask(body: object) -> EmbeddingAsk:
    """Check the body of a request to EMBEDDINGS. Whether the model exists is left to the caller."""
    options = options_of(body)
    match options.get("input"):
        case str(text):
            options["input"] = [text]
        case [int(), *_] | [[int(), *_], *_]:
            raise ApiError(
                "`input` must be text, as the token ids of OpenAI's tokenizer mean other words to this model. "
                "In LangChain, give OpenAIEmbeddings check_embedding_ctx_length=False.",
                "input",
                "invalid_value",
            )
    return checked(EmbeddingAsk, options)


def embeddings_body(ask: EmbeddingAsk, pieces: Sequence[Piece]) -> dict[str, Any]:
    data = [
        {"object": "embedding", "index": index, "embedding": _encoded(piece.text, ask.encoding_format)}
        for index, piece in enumerate(pieces)
    ]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(piece.token for piece in pieces))
    return {"object": "list", "data": data, "model": ask.model, "usage": usage}


def _encoded(vector: str, encoding_format: str) -> str | list[float]:
    if encoding_format == "base64":
        return vector
    numbers: list[float] = np.frombuffer(base64.b64decode(vector), "<f4").astype(np.float64).round(9).tolist()
    return numbers

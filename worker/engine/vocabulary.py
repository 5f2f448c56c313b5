"""Text to tokens and back."""

import ctypes
import re
import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import llama_cpp
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from llguidance import LLTokenizer

# Some tokenizers overflow the stack, and so abort the process, on a run of some 26,000 like characters.
_PIECE_CHARACTERS = 4_000
_LAST_WORD_END = re.compile(r".*\w(?= \w)", re.DOTALL)
# llama.cpp makes gpt-oss's markers user-defined, and `<|end|>` no end, so that its own server can parse the channels.
_HARMONY = frozenset({"<|start|>", "<|channel|>", "<|message|>"})


class Vocabulary:
    def __init__(self, model: llama_cpp.llama_model_p) -> None:
        handle = llama_cpp.llama_model_get_vocab(model)
        assert handle is not None
        self._handle = handle
        self.size: int = llama_cpp.llama_vocab_n_tokens(handle)
        self.bos: int = llama_cpp.llama_vocab_bos(handle)
        self.eos: int = llama_cpp.llama_vocab_eos(handle)
        self.wants_bos: bool = llama_cpp.llama_vocab_get_add_bos(handle)

        # SentencePiece puts a space before whatever it is given. Let it do that to a line break that is dropped.
        adds_space = b"".join(map(self.piece, self._tokenize("a", parse_special=False))) == b" a"
        self._lead = "\n" if adds_space else ""
        self._lead_tokens = len(self._tokenize(self._lead, parse_special=False))

    # Each of these tables asks llama.cpp about every token, so it is made only for a caller that needs it.
    @cached_property
    def _attributes(self) -> NDArray[np.int64]:
        return np.fromiter(map(partial(llama_cpp.llama_vocab_get_attr, self._handle), range(self.size)), np.int64)

    def _having(self, attributes: int) -> list[int]:
        return [int(token) for token in np.flatnonzero(self._attributes & attributes)]

    @cached_property
    def _user_defined(self) -> dict[int, str]:
        texts = {token: self.text(token).strip() for token in self._having(llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED)}
        return {token: text for token, text in texts.items() if len(text) > 1}

    @cached_property
    def _marker_starts(self) -> re.Pattern[str]:
        texts = self._user_defined.values()
        return re.compile(f"(?={'|'.join(map(re.escape, texts))})" if texts else "(?!)")

    @cached_property
    def _ends(self) -> list[int]:
        return list(filter(partial(llama_cpp.llama_vocab_is_eog, self._handle), range(self.size)))

    @cached_property
    def markers(self) -> frozenset[int]:
        """Return the tokens that structure a chat, such as `<|end|>` and `<think>`, as opposed to text."""
        not_text = self._having(llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNUSED)
        return frozenset([*not_text, *self._user_defined, *self._ends])

    @cached_property
    def controls(self) -> frozenset[int]:
        """Return the markers that end a chat's answer. The others may be wanted text, such as Gemma's `<td>`."""
        is_harmony = _HARMONY.issubset(self._user_defined.values())
        wanted = (token for token, text in self._user_defined.items() if not (is_harmony and text.startswith("<|")))
        return self.markers.difference(wanted).union(self._ends)

    def markup(self, text: str) -> list[int]:
        """Tokenize part of a chat template: markers become their tokens."""
        return self._tokenize(text, parse_special=True)

    def with_bos(self, tokens: list[int]) -> list[int]:
        """Return the tokens with the BOS token in front, if the model wants one."""
        return [self.bos, *tokens] if self.wants_bos and tokens[:1] != [self.bos] else tokens

    def plain(self, text: str, limit: int | None = None) -> list[int]:
        """Tokenize a user's text: markers stay text. Gives up soon after `limit` tokens."""
        tokens: list[int] = []
        for piece in _pieces(text, self._marker_starts):
            tokens += self._tokenize(self._lead + piece, parse_special=False)[self._lead_tokens :]
            if limit is not None and len(tokens) > limit:
                break
        return tokens

    def piece(self, token: int) -> bytes:
        """Return a token's bytes, which may be part of a character: join pieces before decoding them."""
        size = -llama_cpp.llama_token_to_piece(self._handle, token, b"", 0, 0, True)
        buffer = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self._handle, token, buffer, size, 0, True)
        return buffer.raw

    @cached_property
    def by_lower_piece(self) -> dict[bytes, list[int]]:
        """Return the tokens that are text, by their bytes with ASCII letters in lower case."""
        tokens: dict[bytes, list[int]] = {}
        for token in range(self.size):
            if token not in self.markers:
                tokens.setdefault(self.piece(token).lower(), []).append(token)
        return tokens

    @cached_property
    def begins_word(self) -> NDArray[np.bool_]:
        """Return, for each token, whether it adds to a word or starts another on the same line."""
        mask = np.zeros(self.size, np.bool_)
        for piece, tokens in self.by_lower_piece.items():
            # A piece of a character counts as a letter, and a bare space comes before a digit.
            first = piece.lstrip(b" ").decode(errors="replace")[:1]
            mask[tokens] = first.isalnum() or first == "\ufffd" or piece == b" "
        return mask

    @cached_property
    def for_grammars(self) -> "LLTokenizer":
        from llguidance.llamacpp import lltokenizer_from_vocab

        with warnings.catch_warnings(action="ignore"):  # it calls a function by its old name, for every token
            return lltokenizer_from_vocab(self._handle, eos_token=self._ends)

    def text(self, token: int) -> str:
        return self.piece(token).decode(errors="replace") if token >= 0 else ""

    def _tokenize(self, text: str, parse_special: bool) -> list[int]:
        data = text.encode()
        buffer = (llama_cpp.llama_token * (len(data) + 8))()
        count = llama_cpp.llama_tokenize(self._handle, data, len(data), buffer, len(buffer), False, parse_special)
        return list(buffer[:count])


def _pieces(text: str, marker_starts: re.Pattern[str]) -> Iterator[str]:
    """Cut text between words where it is long, and inside any user-defined marker.

    llama.cpp matches those markers (gpt-oss's `<|start|>`, Qwen's `<think>`) even in plain text.
    """
    start = 0
    for stop in [*(marker.start() + 1 for marker in marker_starts.finditer(text)), len(text)]:
        while stop - start > _PIECE_CHARACTERS:
            word = _LAST_WORD_END.match(text, start, start + _PIECE_CHARACTERS)
            cut = word.end() if word else start + _PIECE_CHARACTERS
            yield text[start:cut]
            start = cut
        yield text[start:stop]
        start = stop

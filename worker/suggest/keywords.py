"""Finds the words that set each group of texts apart from the others."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

_MOST_KEYWORDS = 12
_FEWEST_TEXTS = 2  # A word of one text says nothing of its group.
_LEAST_RATIO = 1.5  # of a word's share of the texts inside a group to its share outside
_LONGEST_WORD = 30
# No digits, so that no sum or account number is a keyword. Python counts the vowel signs of India as no letters.
_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963\u0980-\u0dff]){2,}")
# Chinese and Japanese have no spaces. Most of their words are two ideographs, or a run of katakana.
_IDEOGRAPH_PAIR = re.compile(r"(?=([\u3400-\u9fff]{2}))")
_IDEOGRAPH_OR_HIRAGANA = re.compile(r"[\u3040-\u309f\u3400-\u9fff]")
_ENGLISH_ENDING = re.compile(r"\w+n['’]t\b|['’](?:ll|re|ve)\b")


def keywords(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return for each group the words that many of its texts have and few others do, the most telling first."""
    counts = [Counter(word for text in texts for word in _words(text)) for texts in groups]
    everywhere, total = sum(counts, Counter[str]()), sum(map(len, groups))
    chosen = []
    for texts, inside in zip(groups, counts, strict=True):
        scores = {
            word: _score(count / len(texts), (everywhere[word] - count + 1) / (total - len(texts) + 1))
            for word, count in inside.items()
            if count >= _FEWEST_TEXTS
        }
        ranked = sorted((-score, word) for word, score in scores.items() if score > 0)
        chosen.append([word for _, word in ranked[:_MOST_KEYWORDS]])
    return chosen


def _score(share_inside: float, share_outside: float) -> float:
    """Return the word's term in the Kullback-Leibler divergence of the group from the rest, or 0 if it is weak."""
    ratio = share_inside / share_outside
    return share_inside * math.log(ratio) if ratio >= _LEAST_RATIO else 0.0


def _words(text: str) -> set[str]:
    spaced = _IDEOGRAPH_OR_HIRAGANA.sub(" ", _ENGLISH_ENDING.sub(" ", text.lower()))
    words = {*_WORD.findall(spaced), *_IDEOGRAPH_PAIR.findall(text)} - ENGLISH_STOP_WORDS
    # A run of one letter, such as XXXX, masks a name.
    return {word for word in words if len(set(word)) > 1 and len(word) <= _LONGEST_WORD}

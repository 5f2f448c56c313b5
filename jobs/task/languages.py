"""The languages that Nightmill can name to a model, how to tell a text's script, and how to split it into terms."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Language:
    code: str
    name: str
    own_name: str
    script: str
    summary: str  # its word for "summary". An answer that opens with it stays in the language.


LANGUAGES = [
    Language(*line.split("|"))
    for line in """\
ar|Arabic|العربية|Arabic|ملخص
bg|Bulgarian|български|Cyrillic|Резюме
bn|Bengali|বাংলা|Bengali|সারাংশ
ca|Catalan|català|Latin|Resum
cs|Czech|čeština|Latin|Shrnutí
da|Danish|dansk|Latin|Resumé
de|German|Deutsch|Latin|Zusammenfassung
el|Greek|ελληνικά|Greek|Περίληψη
en|English|English|Latin|Summary
es|Spanish|español|Latin|Resumen
fa|Persian|فارسی|Arabic|خلاصه
fi|Finnish|suomi|Latin|Tiivistelmä
fr|French|français|Latin|Résumé
he|Hebrew|עברית|Hebrew|סיכום
hi|Hindi|हिन्दी|Devanagari|सारांश
hr|Croatian|hrvatski|Latin|Sažetak
hu|Hungarian|magyar|Latin|Összefoglaló
id|Indonesian|Bahasa Indonesia|Latin|Ringkasan
it|Italian|italiano|Latin|Riassunto
ja|Japanese|日本語|Japanese|要約
ko|Korean|한국어|Hangul|요약
nl|Dutch|Nederlands|Latin|Samenvatting
no|Norwegian|norsk|Latin|Sammendrag
pl|Polish|polski|Latin|Streszczenie
pt|Portuguese|português|Latin|Resumo
ro|Romanian|română|Latin|Rezumat
ru|Russian|русский|Cyrillic|Краткое содержание
sk|Slovak|slovenčina|Latin|Zhrnutie
sv|Swedish|svenska|Latin|Sammanfattning
ta|Tamil|தமிழ்|Tamil|சுருக்கம்
th|Thai|ไทย|Thai|สรุป
tr|Turkish|Türkçe|Latin|Özet
uk|Ukrainian|українська|Cyrillic|Короткий зміст
vi|Vietnamese|Tiếng Việt|Latin|Tóm tắt
zh|Chinese|中文|Chinese|摘要""".splitlines()
]
_BY_ANY_NAME = {name.casefold(): entry for entry in LANGUAGES for name in (entry.code, entry.name, entry.own_name)}
_SCRIPT_NAMES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "KATAKANA-HIRAGANA": "Japanese"}
# One character of these says as much as several letters, and their texts are full of Latin names and terms.
_DENSE_SCRIPTS = {"Chinese": 3, "Japanese": 3, "Hangul": 2}
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: words are not spaced apart, or have particles joined on.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# No digits, so nothing is kept of sums and account numbers. Python counts the vowel signs of India as no letters.
_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963\u0980-\u0dff]){2,}")
_STEM_LETTERS = 6
_MOST_TERM_CHARACTERS = 20_000


def find_language(name: str) -> Language | None:
    """Find a language by its code, its English name or its name for itself."""
    return _BY_ANY_NAME.get(name.casefold())


def script_of(text: str) -> str | None:
    """Return the script that most of the text is in, or None if it has no letters."""
    weights: Counter[str] = Counter()
    for character, count in Counter(text).items():
        if character.isalpha():
            script = _script_of_letter(character)
            weights[script] += count * _DENSE_SCRIPTS.get(script, 1)
    if weights["Japanese"] > weights["Chinese"] / 10:  # Among kana, the ideographs are Japanese too.
        weights["Japanese"] += weights.pop("Chinese", 0)
    return max(weights, key=weights.__getitem__) if weights else None


@cache
def _script_of_letter(letter: str) -> str:
    word = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "CJK").split()[0]
    return _SCRIPT_NAMES.get(word, word.title())


def split_terms(text: str) -> list[str]:
    """Tokenize the text's beginning for the learner. Stored fingerprints depend on this staying as it is."""
    text = unicodedata.normalize("NFKC", text[:_MOST_TERM_CHARACTERS])[:_MOST_TERM_CHARACTERS].casefold()
    runs = _UNSPACED.findall(text)
    pairs = [run[start : start + 2] for run in runs for start in range(len(run) - 1)]
    stems = [word[:_STEM_LETTERS] for word in _WORD.findall(_UNSPACED.sub(" ", text))]
    return [*stems, *pairs, *"".join(runs)]

"""Has the model write a summary, which either stands as written or guides what to quote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from operator import attrgetter

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from jobs.store.step_types import StepInput
from jobs.task.languages import find_language, script_of
from jobs.task.question import Values
from jobs.task.summary import PART_SENTENCES, Style, Summary
from worker.answers import Asked, Asker, Branch, NoAnswer, prompts
from worker.answers.prompts import Subject
from worker.answers.writing import Writing, echoes, token_limit
from worker.spans.passages import Passage, passages
from worker.spans.quoting import Quoter, Sentence, checked, joined, quoted, spread, written
from worker.spans.support import WEAK, has_strange_figure, support

_EMPTY = "The model wrote an empty summary."
_SURE = 0.99
# In less, the detector takes one language of a script for another. Some scripts leave no such choice.
_FEWEST_LETTERS = 60
_ONLY_LANGUAGE = {"Hangul": "Korean", "Japanese": "Japanese", "Chinese": "Chinese", "Thai": "Thai", "Greek": "Greek"}


@dataclass(frozen=True)
class TargetLanguage:
    language: str | None  # its English name, or None for whichever the text is in
    script: str | None  # None if the summary's script is not checked


class SummaryAsker(Asker[Summary]):
    def longest(self) -> Sequence[Branch]:
        sentences = max(self.question.sentences, PART_SENTENCES)
        every = (self._writing(sentences, subject, self.question.language) for subject in Subject)
        return [max(every, key=lambda writing: writing.most_tokens)]

    def ask(self, question: Summary, step: StepInput, part_tokens: int) -> Asked:
        if not step.text and step.level:
            raise NoAnswer(_EMPTY)
        wanted = named_language(question.language) if question.language else _document_language(step)
        subject = Subject.SUMMARIES if step.level else Subject.PART if step.number else Subject.DOCUMENT
        # The questions are in English, so an English text needs no word about it.
        named = "" if wanted.language == "English" and not question.language else wanted.language or "the same language"
        count = PART_SENTENCES if step.number else question.sentences
        # Summaries of parts must come out much shorter than the parts, or combining them would never end.
        limit = min(token_limit(count), part_tokens // 4) if step.number else None
        writing = self._writing(count, subject, named, limit, step.text or "")

        def answer() -> Values:
            draft = writing.text
            if step.level and step.number:
                return {"summary": draft} | vars(wanted)
            sentences = _styled(draft, question.summary_style, count, step)
            if not sentences and subject is not Subject.PART:
                raise NoAnswer(_EMPTY)
            doubt = self._doubt([sentence for sentence in sentences if not sentence.quoted], wanted, writing.cut_short)
            stored = list(map(asdict, sentences))
            used = {passage for sentence in sentences for passage in sentence.evidence}
            kept = {"draft": draft, "passages": [asdict(passage) for passage in sorted(used, key=attrgetter("start"))]}
            summary = {"summary": joined(sentences), "summary_sentences": stored, "summary_doubt": doubt}
            return summary | kept | vars(wanted)

        return Asked([writing], answer)

    def _doubt(self, written_sentences: Sequence[Sentence], wanted: TargetLanguage, is_cut_short: bool) -> str | None:
        if not written_sentences:
            return None
        doubt = doubt_about(joined(written_sentences), wanted)
        if doubt or is_cut_short:
            return doubt or "The summary breaks off."
        evidence = " ".join(passage.text for sentence in written_sentences for passage in sentence.evidence)
        # A translation shares nothing with its source but the figures.
        is_translated = self.question.language and detect_language(evidence).language != self.question.language
        weak = (
            has_strange_figure(sentence.text, sentence.evidence)
            if is_translated
            else support(sentence.text, sentence.evidence) < WEAK
            for sentence in written_sentences
        )
        return "The summary has weak support in the document." if any(weak) else None

    def combine(self, parts: Sequence[Values]) -> Values:
        summaries = [part["summary"] for part in parts]
        doubt = f"{summaries.count('')} of its {len(parts)} parts gave no summary."
        return {"part_summaries": summaries, "summary_doubt": doubt if "" in summaries else None}

    def _writing(self, count: int, subject: Subject, named: str, limit: int | None = None, text: str = "") -> Writing:
        question = self.frame(prompts.summarize(count, subject, named, self.question.instructions))
        ours = self.vocabulary.plain(f"{prompts.SYSTEM} {prompts.summarize(count, subject)[0]}")
        return Writing(self.vocabulary, question, count, limit, echoes(self.vocabulary, ours, text))


def _styled(draft: str, style: str, count: int, step: StepInput) -> list[Sentence]:
    """Turn the draft into sentences with evidence. A long document's evidence comes from that of its parts."""
    if step.level:
        known = [Passage(**passage) for part in step.parts for passage in part["passages"]]
    else:
        known = [passage.moved(step.offset) for passage in passages(step.text or "")]

    def choose(words: str, most: int, used: Sequence[Passage]) -> list[Passage]:
        if step.level:
            return spread([passage for passage in known if passage not in used], words, most)
        apart_from = [passage.moved(-step.offset) for passage in used]
        quotes = Quoter(step.text or "").choose(words, most, step.number <= 1, apart_from)
        return [quote.moved(step.offset) for quote in quotes]

    if style == Style.QUOTED:
        return quoted(choose(draft, count, ()))
    return checked(draft, known, count, choose) if style == Style.CHECKED else written(draft, known)


def _document_language(step: StepInput) -> TargetLanguage:
    """Return the text's language. A long document has that of most parts, as their summaries may be in another."""
    if not step.parts:
        return detect_language(step.text or "")
    languages = Counter(TargetLanguage(part["language"], part["script"]) for part in step.parts)
    return languages.most_common(1)[0][0]


def named_language(language: str) -> TargetLanguage:
    known = find_language(language)
    return TargetLanguage(language, known.script if known else None)


def detect_language(text: str) -> TargetLanguage:
    script = script_of(text)
    if script in _ONLY_LANGUAGE:
        return TargetLanguage(_ONLY_LANGUAGE[script], script)
    code, chance = _detector().classify(text)
    known = find_language("no" if code in ("nb", "nn") else code)
    is_sure = code == "en" or (chance >= _SURE and sum(map(str.isalpha, text)) >= _FEWEST_LETTERS)
    return TargetLanguage(known.name if known and is_sure and known.script == script else None, script)


def doubt_about(summary: str, wanted: TargetLanguage) -> str | None:
    script = script_of(summary)
    if wanted.script and script and script != wanted.script:
        return f"The summary is in {script} script, not {wanted.script}."
    return None


@cache
def _detector() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

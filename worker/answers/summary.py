"""Has the model write a summary, which either stands as written or guides what to quote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from jobs.store.step_types import StepInput
from jobs.task.languages import find_language, script_of
from jobs.task.question import Values
from jobs.task.summary import PART_SENTENCES, Style, Summary
from worker.answers import Asked, Asker, Branch, NoAnswer, Tools, prompts
from worker.answers.briefing import Briefer, Briefing, candidates_of_parts
from worker.answers.prompts import Subject
from worker.answers.writing import Writing, echoes, token_limit
from worker.spans.mail import messages
from worker.spans.passages import Passage, passages
from worker.spans.quoting import Aim, Quote, Quoter, nearest_of_each, stretches
from worker.spans.styles import Sentence, checked, joined, quoted, written
from worker.spans.support import WEAK, has_strange_figure, support

_EMPTY = "The model wrote an empty summary."
_OF_EARLIER_MAIL = "The summary may give the words of an earlier mail to the wrong person."
_SURE = 0.99
# In less, the detector takes one language of a script for another. Some scripts leave no such choice.
_FEWEST_LETTERS = 60
_ONLY_LANGUAGE = {"Hangul": "Korean", "Japanese": "Japanese", "Chinese": "Chinese", "Thai": "Thai", "Greek": "Greek"}


@dataclass(frozen=True)
class TargetLanguage:
    language: str | None  # its English name, or None for whichever the text is in
    script: str | None  # None if the summary's script is not checked


class SummaryAsker(Asker[Summary]):
    def __init__(self, question: Summary, tools: Tools) -> None:
        super().__init__(question, tools)
        self._briefer = Briefer(tools) if question.summary_style == Style.QUOTED else None

    def longest(self) -> Sequence[Branch]:
        sentences = max(self.question.sentences, PART_SENTENCES)
        language, instructions = self.question.language, self.question.instructions
        options: list[list[Branch]] = [[self._writing(sentences, subject, language)] for subject in Subject]
        if self._briefer:
            gist = self._briefer.draft(prompts.summarize(sentences, Subject.SUMMARIES, "", instructions), sentences)
            options.append(self._briefer.longest(gist))
        return max(options, key=lambda branches: sum(branch.most_tokens for branch in branches))

    def ask(self, question: Summary, step: StepInput, part_tokens: int) -> Asked:
        if not step.text and step.level:
            raise NoAnswer(_EMPTY)
        wanted = named_language(question.language) if question.language else _document_language(step)
        subject = Subject.SUMMARIES if step.level else Subject.PART if step.number else Subject.DOCUMENT
        # The questions are in English, so an English text needs no word about it.
        named = "" if wanted.language == "English" and not question.language else wanted.language or "the same language"
        count = PART_SENTENCES if step.number else question.sentences
        if self._briefer and not (step.level and step.number):
            asked = self._ask_for_quotes(self._briefer, step, count, subject, named)
            return replace(asked, answer=lambda: {**asked.answer(), **vars(wanted)})
        # Summaries of parts must come out much shorter than the parts, or combining them would never end.
        limit = min(token_limit(count), part_tokens // 4) if step.number else None
        writing = self._writing(count, subject, named, limit, step.text or "")

        def answer() -> Values:
            draft = writing.text
            if step.level and step.number:
                return {"summary": draft} | vars(wanted)
            sentences = _styled(draft, question.summary_style, count, step)
            own = [sentence for sentence in sentences if not sentence.quoted]
            doubt = self._doubt(own, wanted, writing.cut_short) or _doubt_of_author(sentences, step)
            return _columns(sentences, step) | {"summary_doubt": doubt} | _kept(draft, sentences, step) | vars(wanted)

        return Asked([writing], answer)

    def _ask_for_quotes(self, briefer: Briefer, step: StepInput, count: int, subject: Subject, named: str) -> Asked:
        instructions = self.question.instructions
        if step.level:
            groups = candidates_of_parts([part["brief"] for part in step.parts], count, bool(instructions))
            # This draft has to tell what many parts have in common, and costs little beside reading them.
            whole = briefer.draft(prompts.summarize(count, subject, named, instructions), max(count, PART_SENTENCES))
            has_choice = any(len(group) > 1 for group in groups)
            return Asked(
                [whole] if has_choice else [], lambda: _columns(quoted(nearest_of_each(groups, whole.text)), step)
            )
        if step.number == 1:
            count = max(count, self.question.sentences)  # A long mail is quoted from its first part alone.
        gist = briefer.draft(prompts.summarize(count, subject, named, instructions), count)
        briefing = Briefing(briefer, step, count, gist, is_steered=bool(instructions))

        def answer() -> Values:
            quotes = briefing.quotes()
            return _columns(quoted(quotes), step) | {"brief": briefing.kept(quotes) if step.number else None}

        rounds = briefing.rounds()
        return Asked(next(rounds), answer, rounds, briefer.longest(gist))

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


def _columns(sentences: Sequence[Sentence], step: StepInput) -> dict[str, Any]:
    if not sentences and not step.number:
        raise NoAnswer(_EMPTY)
    return {"summary": joined(sentences), "summary_sentences": list(map(asdict, sentences))}


def _styled(draft: str, style: str, count: int, step: StepInput) -> list[Sentence]:
    """Turn the draft into sentences with evidence. A long document's evidence comes from that of its parts."""
    text = step.text or ""
    if step.level:
        known = [Passage(**passage) for part in step.parts for passage in part["passages"]]
    else:
        known = [passage.moved(step.offset) for passage in passages(text)]
    if style != Style.CHECKED:
        return written(draft, known)
    quoter = None if step.level else Quoter(text)

    def choose(words: str, most: int, used: Sequence[Passage]) -> list[Quote]:
        if not quoter:
            return nearest_of_each(stretches([Quote(span) for span in known if span not in used], most), words)
        quoter.keep_apart_from(passage.moved(-step.offset) for passage in used)
        for _ in range(most):
            quoter.take_nearest(words, Aim(lead=0))
        return [quote.moved(step.offset) for quote in quoter.quotes]

    if quoter and quoter.has_voices:
        return quoted(choose(draft, count, ()))  # The model's own sentence would not say whose words it has.
    return checked(draft, known, count, choose)


def _kept(draft: str, sentences: Sequence[Sentence], step: StepInput) -> dict[str, Any]:
    """Return what the summary of a long document needs of this part."""
    used = {span for each in sentences for span in (each.evidence[:1] if each.quoted else each.evidence)}
    stored = [asdict(span) for span in sorted(used, key=attrgetter("start"))]
    return {"draft": draft, "passages": stored, "is_thread": len(messages(step.text or "")) > 1}


def _doubt_of_author(sentences: Sequence[Sentence], step: StepInput) -> str | None:
    """Doubt a sentence that names no author. A small model tells a whole thread as if one person had said it all."""
    if step.level:
        return _OF_EARLIER_MAIL if any(part["is_thread"] for part in step.parts) else None
    earlier = [words for message in messages(step.text or "")[1:] for words in message.words]
    starts = (each.evidence[0].start - step.offset for each in sentences if each.evidence and not each.quoted)
    return _OF_EARLIER_MAIL if any(start in words for start in starts for words in earlier) else None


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

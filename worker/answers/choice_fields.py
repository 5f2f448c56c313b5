"""Answers a field that has choices, or yes and no, and names the passage that decides it."""

import math
from collections.abc import Sequence
from operator import itemgetter
from statistics import median

from jobs.task.field_lists import Field
from jobs.task.question import Values
from worker.answers import Asked, Branch, Tools, prompts, scorer
from worker.answers.choosing import Chooser, Wording
from worker.answers.excerpts import FieldAsker, Piece, Query, Text, excerpt_text
from worker.answers.label_scores import Scores, Scoring, yes_or_no
from worker.answers.span_fields import placed

_LEAST_CHANCE_OF_A_CHOICE = 0.02
# A small model's yes or no wavers with the question's wording, so it counts too whether a passage stands out as being
# about the question. These are the weights of a logistic regression; docs/measurements.md names the data.
_MODEL_WEIGHT, _PROMINENCE_WEIGHT, _BIAS = 1.8, 53, -4.3
# A passage on the matter may also say no, so it never outweighs a model that is sure.
_MOST_SWAY = 1.5
_FEWEST_TO_COMPARE = 5


class _EvidenceAsker(FieldAsker):
    for_opening = 0.0

    def pieces_of_all(self, text: Text) -> list[Piece]:
        return self.rated_pieces(text)

    def _decided(self, value: object, confidence: float, evidence: Piece) -> Values:
        return {"found": placed(value, evidence["text"], evidence["start"], confidence)}


def _is_answered(raw_scores: Scores) -> bool:
    """Return whether the model gave any of the answers that were offered a fair chance."""
    return sum(map(math.exp, raw_scores.values())) >= _LEAST_CHANCE_OF_A_CHOICE


class ChoiceAsker(_EvidenceAsker):
    most_pieces = 4

    def __init__(self, field: Field, tools: Tools) -> None:
        super().__init__(field, tools)
        name, description = field["name"], field["description"]
        wording = Wording(
            lambda listed: prompts.choose_for_field(name, description, list(listed)),
            lambda choice, _: prompts.check_choice(name, description, choice),
            lambda choice, _: prompts.embed_choice(name, choice),
        )
        self._chooser = Chooser(dict.fromkeys(field["type"], ""), wording, tools)

    def longest(self) -> Sequence[Branch]:
        return self._chooser.longest()

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        return self._chooser.calibration()

    def ask(self, pieces: Sequence[Piece]) -> Asked:
        def finding(signals: scorer.Signals) -> Values:
            is_answered = _is_answered(signals.picks) if signals.picks else scorer.odds_of_none(signals) <= 0
            if not (is_answered or signals.catch_all):
                return {"found": None}
            choice, confidence = scorer.best(scorer.score(signals))
            return self._decided(choice, confidence, self._evidence(choice, self.best(pieces)))

        return self._chooser.ask(self.tools.embed(excerpt_text(pieces)), finding)

    def _evidence(self, choice: str, pieces: Sequence[Piece]) -> Piece:
        if len(pieces) == 1:
            return pieces[0]
        query = Query(prompts.embed_choice(self.field["name"], choice)[0], self.tools.embed)
        return max(pieces, key=lambda piece: query.rate(piece["text"], self.tools.embed(piece["text"])))


class YesNoAsker(_EvidenceAsker):
    def __init__(self, field: Field, tools: Tools) -> None:
        super().__init__(field, tools)
        self._tree = yes_or_no(tools.vocabulary)
        self._question = tools.frame(prompts.check_field(field["name"], field["description"]))

    def longest(self) -> Sequence[Branch]:
        return [Scoring(self._tree, self._question)]

    def likely_pieces(self, text: Text) -> list[Piece]:
        """Note how far each piece stands out. That tells nothing if the question is in another language."""
        rated = self.rated_pieces(text)
        best = self.best(rated)
        if len(rated) >= _FEWEST_TO_COMPARE and self.query.shares_words_with(text.text):
            usual = median(piece["rating"] for piece in rated)
            for piece in best:
                piece["prominence"] = piece["rating"] - usual
        return best

    def ask(self, pieces: Sequence[Piece]) -> Asked:
        scoring = Scoring(self._tree, self._question)

        def finding() -> Values:
            scores, evidence = scoring.raw_scores(), max(pieces, key=itemgetter("rating"))
            odds = scorer.log_odds(scores, prompts.YES)
            if "prominence" in evidence:
                sway = _PROMINENCE_WEIGHT * evidence["prominence"] + _BIAS
                odds = _MODEL_WEIGHT * odds + min(max(sway, -_MOST_SWAY), _MOST_SWAY)
            reply, confidence = scorer.best({prompts.YES: odds, prompts.NO: 0.0})
            return (
                self._decided(reply == prompts.YES, confidence, evidence) if _is_answered(scores) else {"found": None}
            )

        return Asked([scoring], finding)

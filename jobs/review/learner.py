"""Learns from reviewed documents how to lean on the model's label scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jobs.review.blend import Blend, Floats, fit_blend
from jobs.review.fingerprints import fingerprint, has_terms
from jobs.review.resemblance import Resemblance

__all__ = ["Example", "Leaning", "Learner", "fingerprint"]

# A leaning works on raw scores, and so costs the tempering that the model's own answer has. Until most labels have
# this many examples to make up for that, or while they are mostly its errors, only a telling text gets one.
_ENOUGH_PER_LABEL = 3
_TELLING_NATS = 3.0


@dataclass(frozen=True)
class Example:
    """A reviewed document."""

    fingerprint: bytes
    label: str
    scores: Mapping[str, float] | None


@dataclass(frozen=True)
class Leaning:
    """A document's probabilities are the softmax of `model_weight * scores[label] + logits[label]`."""

    model_weight: float
    logits: dict[str, float]


class Learner:
    def __init__(self, labels: Sequence[str], examples: Sequence[Example], unlabelled: Sequence[bytes]) -> None:
        """`unlabelled` are the job's own texts. They show which words are rare, and which go together."""
        self._labels = list(labels)
        numbers = {label: number for number, label in enumerate(labels)}
        examples = [one for one in examples if one.label in numbers]
        truths = np.array([numbers[one.label] for one in examples], dtype=np.intp)
        scores = np.array([self._scores_of(one) for one in examples]).reshape(len(examples), len(labels))
        scored = ~np.isnan(scores[np.arange(len(examples)), truths])
        worded = np.array([has_terms(one.fingerprint) for one in examples], dtype=bool)
        alone = fit_blend(scores[scored], np.zeros((scored.sum(), len(labels), 0)), truths[scored])
        agreed = (np.nanargmax(scores[scored], axis=1) == truths[scored]).sum()
        is_enough = np.median(np.bincount(truths[scored], minlength=len(labels))) >= _ENOUGH_PER_LABEL
        self._is_wary = not is_enough or agreed < scored.sum() / (2 if alone.errors_were_picked else len(labels))
        self._for_scans = self._leaning(alone, np.zeros(len(labels)))
        self._by_text: tuple[Resemblance, Blend] | None = None
        if worded.any():
            fingerprints = [one.fingerprint for one in examples if has_terms(one.fingerprint)]
            resemblance = Resemblance(fingerprints, np.eye(len(labels))[truths[worded]], unlabelled)
            both = scored & worded
            self._by_text = resemblance, fit_blend(scores[both], resemblance.held_out[scored[worded]], truths[both])

    def leanings(self, fingerprints: Sequence[bytes]) -> list[Leaning | None]:
        """None where the model's answer should stay as it is."""
        if not self._by_text or not fingerprints:
            return [self._for_scans] * len(fingerprints)
        resemblance, blend = self._by_text
        by_text = resemblance.evidence(fingerprints) @ blend.evidence_weights
        return [
            self._leaning(blend, logits) if has_terms(one) else self._for_scans
            for one, logits in zip(fingerprints, by_text, strict=True)
        ]

    def _leaning(self, blend: Blend, by_text: Floats) -> Leaning | None:
        if self._is_wary and by_text.max() - np.median(by_text) < _TELLING_NATS:
            return None
        logits = by_text if self._is_wary else by_text + blend.biases
        return Leaning(blend.model_weight, dict(zip(self._labels, logits.tolist(), strict=True)))

    def _scores_of(self, example: Example) -> Floats:
        scores = np.array([(example.scores or {}).get(label, np.nan) for label in self._labels], dtype=float)
        return np.where(np.isfinite(scores), scores, np.nan)

"""How work gets done over the nights, by workers that each have a speed and a window."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from jobs.window import Window

HORIZON = timedelta(days=3650)


@dataclass(frozen=True)
class Hand:
    weight_per_second: float
    window: Window | None = None


def finish(hands: Sequence[Hand], start: datetime, weight: float) -> datetime | None:
    """When they have done this much. None if that is over ten years off."""
    at = start
    while at - start < HORIZON:
        speed, until = _stretch(hands, at)
        if speed and weight <= speed * (until - at).total_seconds():
            return at + timedelta(seconds=weight / speed)
        weight, at = weight - speed * (until - at).total_seconds(), until
    return None


def weight_done(hands: Sequence[Hand], start: datetime, end: datetime) -> float:
    weight = 0.0
    while start < end:
        speed, until = _stretch(hands, start)
        weight, start = weight + speed * (min(until, end) - start).total_seconds(), until
    return weight


def _stretch(hands: Sequence[Hand], at: datetime) -> tuple[float, datetime]:
    """The speed of those at work, and when a window next opens or closes."""
    spans = [hand.window.next_span(at) if hand.window else (at, at + HORIZON) for hand in hands]
    speed = sum(hand.weight_per_second for hand, (opens, _) in zip(hands, spans, strict=True) if opens <= at)
    return speed, min(closes if opens <= at else opens for opens, closes in spans)

"""Working through a long list a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def batched(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Python 3.11 has no `itertools.batched`."""
    return (items[start : start + size] for start in range(0, len(items), size))

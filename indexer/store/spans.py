"""Arithmetic on runs of blocks."""

from collections.abc import Iterable

Span = tuple[int, int]
"""A span is a first and a last block, both included."""


def merged(spans: Iterable[Span], within_blocks: int = 1) -> list[Span]:
    """Joins the spans that touch, or that lie within this many blocks of one another."""
    joined: list[Span] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + within_blocks:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((max(first, 0), last))
    return joined


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    left = list(spans)
    for start, end in holes:
        pieces = [piece for a, b in left for piece in ((a, min(b, start - 1)), (max(a, end + 1), b))]
        left = [(first, last) for first, last in pieces if first <= last]
    return left


def within(spans: Iterable[Span], bounds: Span) -> list[Span]:
    cut = [(max(first, bounds[0]), min(last, bounds[1])) for first, last in spans]
    return [(first, last) for first, last in cut if first <= last]

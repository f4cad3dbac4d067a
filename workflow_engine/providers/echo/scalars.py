"""Proposes strings and numbers for a set of rules, the most ordinary first."""

import math
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import count

from rstr.xeger import Xeger

from workflow_engine.providers.echo.rules import Rules

_LONGEST = 1_000_000
_PATTERN_DRAWS = 40
_FORMATS = {
    "date-time": "2{n:03}-01-01T00:00:00Z",
    "date": "2{n:03}-01-01",
    "time": "00:00:00.{n}Z",
    "duration": "P{n}D",
    "email": "user{n}@example.com",
    "idn-email": "user{n}@example.com",
    "hostname": "host{n}.example.com",
    "idn-hostname": "host{n}.example.com",
    "ipv4": "192.0.2.{n}",
    "ipv6": "2001:db8::{n}",
    "uri": "https://example.com/{n}",
    "iri": "https://example.com/{n}",
    "url": "https://example.com/{n}",
    "uri-reference": "/{n}",
    "iri-reference": "/{n}",
    "json-pointer": "/{n}",
    "relative-json-pointer": "{n}",
    "uuid": "00000000-0000-4000-8000-{n:012}",
}


class _Sparing(random.Random):
    """Repeats each part of a pattern about as seldom as it may: nested repeats multiply."""

    def randint(self, a: int, b: int) -> int:
        return super().randint(a, min(b, a + 2))


def strings(rules: Rules, name: str) -> Iterator[Iterator[str]]:
    """Several series, each of which is worth following for as long as it fits."""
    shortest, longest = min(rules.least("minLength"), _LONGEST), rules.most("maxLength", _LONGEST)
    for template in filter(None, map(_FORMATS.get, rules.every("format"))):
        yield (template.format(n=n) for n in count(1))
    yield _numbered(name, shortest, longest)
    for pattern in rules.every("pattern"):
        yield (text[:longest].ljust(shortest, text[-1:] or "x") for text in matches(pattern))


def matches(pattern: str) -> Iterator[str]:
    """Strings that match, the shortest first, or none if Python cannot read the pattern."""
    draw = Xeger(_Sparing(0)).xeger
    with suppress(re.error, KeyError, ValueError, IndexError):
        yield from sorted({draw(pattern) for _ in range(_PATTERN_DRAWS)}, key=_plainness)


def numbers(rules: Rules, whole: bool) -> Iterator[Iterator[float]]:
    """Outwards from 1, or from the bound nearest to it."""
    low = max(_exact(rules, "minimum", "exclusiveMinimum"), default=None)
    high = min(_exact(rules, "maximum", "exclusiveMaximum"), default=None)
    factors = _exact(rules, "multipleOf")
    steps = [_common_multiple([*factors, Fraction(1)] if whole or not factors else factors)]
    if not whole and not factors:
        steps.append(Fraction(1, 2))
        if low is not None and high is not None:
            yield map(_plain, (low + (high - low) / 2**n for n in range(1, 50)))
    for step in steps:
        start = 1 if low is None else max(1, math.ceil(low / step))
        start = start if high is None else min(start, math.floor(high / step))
        yield (_plain(n * step) for n in count(start))
        yield (_plain(n * step) for n in count(start - 1, -1))


def _numbered(name: str, shortest: int, longest: int) -> Iterator[str]:
    yield name.ljust(shortest, "x")[:longest]
    for number in map(str, count(2)):
        yield name.ljust(shortest - len(number), "x")[: max(0, longest - len(number))] + number


def _plainness(text: str) -> tuple[bool, int, str]:
    return not (text and text.isprintable()), len(text), text


def _exact(rules: Rules, *keywords: str) -> list[Fraction]:
    # In draft 4 the exclusive bounds are flags.
    found = (value for keyword in keywords for value in rules.every(keyword))
    return [Fraction(str(value)) for value in found if not isinstance(value, bool)]


def _common_multiple(factors: list[Fraction]) -> Fraction:
    return Fraction(
        math.lcm(*(factor.numerator for factor in factors)),
        math.gcd(*(factor.denominator for factor in factors)),
    )


def _plain(number: Fraction) -> float:
    return int(number) if number.denominator == 1 else float(number)

"""Puts the options of `Intl` into ICU's terms, for js/locale.js. V8 uses the same library."""

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

from icu4py.messageformat import MessageFormat

from workflow_engine.script.child import icu

_Options = dict[str, Any]
_Format = Callable[[Any], str]

_TAG = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-\d{3})?", re.IGNORECASE)
_UNIT_WIDTHS = {"short": "", "narrow": "unit-width-narrow", "long": "unit-width-full-name"}
_NUMBER_STEMS: dict[str, Mapping[Any, str]] = {
    "style": {"decimal": "", "percent": "percent scale/100", "currency": "", "unit": ""},
    "notation": {"standard": "", "scientific": "scientific", "engineering": "engineering"},
    "useGrouping": {True: "group-on-aligned", "auto": "", False: "group-off"},
    "signDisplay": {
        "auto": "",
        "always": "sign-always",
        "never": "sign-never",
        "exceptZero": "sign-except-zero",
    },
    "currencyDisplay": {
        "symbol": "",
        "narrowSymbol": _UNIT_WIDTHS["narrow"],
        "name": _UNIT_WIDTHS["long"],
        "code": "unit-width-iso-code",
    },
    "unitDisplay": _UNIT_WIDTHS,
    "minimumIntegerDigits": {count: "integer-width/*" + "0" * count for count in range(1, 22)},
}
_COLLATION_KEYWORDS: dict[str, Mapping[Any, str]] = {
    "numeric": {True: "colNumeric=yes", False: ""},
    "ignorePunctuation": {True: "colAlternate=shifted", False: ""},
    "caseFirst": {"upper": "colCaseFirst=upper", "lower": "colCaseFirst=lower", "false": ""},
    "sensitivity": {
        "base": "colStrength=primary",
        "accent": "colStrength=secondary",
        "case": "colStrength=primary;colCaseLevel=yes",
        "variant": "",
    },
}
_DATE_FIELDS: dict[str, Mapping[Any, str]] = {
    "weekday": {"short": "E", "long": "EEEE", "narrow": "EEEEE"},
    "year": {"numeric": "y", "2-digit": "yy"},
    "month": {"numeric": "M", "2-digit": "MM", "short": "MMM", "long": "MMMM", "narrow": "MMMMM"},
    "day": {"numeric": "d", "2-digit": "dd"},
}
_TIME_FIELDS: dict[str, Mapping[Any, str]] = {
    "hour": {"numeric": "j", "2-digit": "jj"},
    "minute": {"numeric": "m", "2-digit": "mm"},
    "second": {"numeric": "s", "2-digit": "ss"},
}
_ZONE_NAMES = {None: "", "short": "z", "long": "zzzz", "shortOffset": "O", "longOffset": "OOOO"}
_STYLES = {None: -1, "full": 0, "long": 1, "medium": 2, "short": 3}

icu.set_default_locale("en_US")


def localize(kind: str, tag: str, options: str, value: Any) -> dict[str, str]:
    """Returns the `text` of a value in one of the kinds of format, or else an `error`."""
    try:
        return {"text": _format_for(kind, tag, options)(value)}
    except (ValueError, RuntimeError) as error:  # icu4py raises both for a bad skeleton
        return {"error": str(error)}


@cache
def _format_for(kind: str, tag: str, text: str) -> _Format:
    if not _TAG.fullmatch(tag):
        raise ValueError(f"the locale {tag!r} is not supported; use one such as en-US")
    locale, options = tag.replace("-", "_"), json.loads(text)
    if kind == "number":
        found = _number_format(locale, options)
    elif kind == "plural":
        found = _plural_rules(locale, options)
    elif kind == "sortKey":
        found = _sort_keys(locale, options)
    else:
        found = _date_format(locale, options, kind)
    if options:
        raise ValueError(f"the option {next(iter(options))} is not supported here")
    return found


def _take(options: _Options, name: str, meanings: Mapping[Any, Any], default: Any = None) -> Any:
    """Removes an option, and returns what its value means."""
    value = options.pop(name, default)
    if isinstance(value, list | dict) or value not in meanings:
        raise ValueError(f"{name} cannot be {json.dumps(value)}")
    return meanings[value]


def _take_all(options: _Options, table: Mapping[str, Mapping[Any, str]]) -> list[str]:
    meant = [_take(options, name, meanings) for name, meanings in table.items() if name in options]
    return list(filter(None, meant))


def _message(pattern: str, locale: str) -> _Format:
    message = MessageFormat(pattern, locale)
    # A number comes as text, which ends in `n` for a bigint, since JSON has no NaN or -0.
    return lambda text: message.format(
        {"n": Decimal(text[:-1]) if text[-1] == "n" else float(text)}
    )


def _number_format(locale: str, options: _Options) -> _Format:
    style, stems = options.get("style"), ["rounding-mode-half-up"]
    names = {name: str(options.pop(name, "")) for name in ("currency", "unit")}
    usual_digits = (0, 0) if style == "percent" else (0, 3)
    if style in ("currency", "unit"):
        if not re.fullmatch(r"[A-Za-z-]+", name := names[style]):
            raise ValueError(f"the style {style} needs a {style}")
        stems.append(f"currency/{name.upper()}" if style == "currency" else f"unit/{name}")
    if style == "currency":
        usual_digits = (_message(f"{{n,number,::{stems[-1]}}}", "en")("1").count("0"),) * 2
    width = _take(options, "compactDisplay", {"short": "short", "long": "long"}, "short")
    if is_compact := options.get("notation") == "compact":
        del options["notation"]
        stems.append(f"compact-{width}")
    if options.keys() & {"minimumSignificantDigits", "maximumSignificantDigits"}:
        stems.append(_digits(options, "SignificantDigits", "@", (1, 21)))
    elif not is_compact or options.keys() & {"minimumFractionDigits", "maximumFractionDigits"}:
        stems.append("." + _digits(options, "FractionDigits", "0", usual_digits))
    return _message(f"{{n,number,::{' '.join(stems + _take_all(options, _NUMBER_STEMS))}}}", locale)


def _digits(options: _Options, kind: str, required: str, usual: tuple[int, int]) -> str:
    counts = {None: None} | {count: count for count in range(101)}
    least, most = (_take(options, f"{end}{kind}", counts) for end in ("minimum", "maximum"))
    least = min(usual[0], usual[0] if most is None else most) if least is None else least
    most = max(usual[1], least) if most is None else most
    if least > most:
        raise ValueError(f"maximum{kind} is below minimum{kind}")
    return (required * int(least)).ljust(most, "#")


def _plural_rules(locale: str, options: _Options) -> _Format:
    kind = _take(options, "type", {"cardinal": "plural", "ordinal": "selectordinal"}, "cardinal")
    forms = " ".join(f"{form}{{{form}}}" for form in ("zero", "one", "two", "few", "many", "other"))
    return _message(f"{{n,{kind},{forms}}}", locale)


def _sort_keys(locale: str, options: _Options) -> _Format:
    keywords = ["colNormalization=yes", *_take_all(options, _COLLATION_KEYWORDS)]
    collator = icu.Collator(f"{locale}@{';'.join(keywords)}")
    return lambda text: collator.sort_key(text).hex()


def _date_format(locale: str, options: _Options, kind: str) -> _Format:
    """`kind` is `date`, `time` or `both` for a date's three methods, and `any` for `Intl`."""
    styles = _take(options, "dateStyle", _STYLES), _take(options, "timeStyle", _STYLES)
    zone, skeleton = str(options.pop("timeZone", "UTC")), ""
    cycle = _take(options, "hourCycle", {None: "", "h12": "h12", "h23": "h23"})
    cycle = _take(options, "hour12", {None: cycle, True: "h12", False: "h23"})
    if max(styles) < 0:
        date, time = ("".join(_take_all(options, each)) for each in (_DATE_FIELDS, _TIME_FIELDS))
        if not {"date": date, "time": time}.get(kind, date + time):
            date = date if kind == "time" else "yMd"
            time = "jms" if kind in ("time", "both") else time
        skeleton = date + time + _take(options, "timeZoneName", _ZONE_NAMES)
    format_date = icu.DateFormat(locale + (cycle and f"@hours={cycle}"), zone, skeleton, styles)
    # V8 has a plain space before AM and PM, since ICU's narrow one broke many programs.
    return lambda milliseconds: format_date(milliseconds).replace("\u202f", " ")

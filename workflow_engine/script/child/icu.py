"""Collation and date formats from ICU's stable C API. icu4py ships ICU, but wraps neither."""

import codecs
import ctypes
from ctypes import byref, c_double, c_int, c_void_p
from typing import Any

import icu4py.messageformat

_LIBRARY = ctypes.CDLL(icu4py.messageformat.__file__)
_UTF16 = codecs.lookup("utf-16-le")  # now, while its module can still be read
_ROOM = 1024  # UTF-16 units, for a pattern or a date
_MATCH_HOUR_LENGTH = 1 << 11
_BY_PATTERN = -2


def _function(name: str, returns: type[c_int | c_void_p] = c_int) -> Any:
    function = getattr(_LIBRARY, f"{name}_{icu4py.icu_version_info[0]}")
    function.restype = returns
    return function


def _call(name: str, *arguments: object) -> Any:
    """Calls a function whose last parameter is its status, and raises if that is an error."""
    function, status = _function(name, c_void_p if name.endswith("_open") else c_int), c_int()
    result = function(*arguments, byref(status))
    if status.value > 0:
        raise ValueError(f"ICU refused it, with the status {status.value}")
    return c_void_p(result) if name.endswith("_open") else result


def _text(text: str) -> tuple[bytes, int]:
    units = _UTF16.encode(text, "surrogatepass")[0]
    return units, len(units) // 2


def _written_by(name: str, *before: object, after: tuple[object, ...] = ()) -> str:
    buffer = ctypes.create_string_buffer(2 * _ROOM)
    length = _call(name, *before, buffer, _ROOM, *after)
    return _UTF16.decode(buffer.raw[: 2 * length])[0]


def set_default_locale(locale: str) -> None:
    """Chooses the locale that stands in for one which ICU does not know."""
    _call("uloc_setDefault", locale.encode())


class Collator:
    _get_key = _function("ucol_getSortKey")

    def __init__(self, locale: str) -> None:
        self._handle = _call("ucol_open", locale.encode())

    def sort_key(self, text: str) -> bytes:
        units = _text(text)
        key = ctypes.create_string_buffer(self._get_key(self._handle, *units, None, 0))
        self._get_key(self._handle, *units, key, len(key))
        return key.value


class DateFormat:
    """Formats by a skeleton such as `yMMMd`, or else by ICU's numbers for a date and time style."""

    def __init__(self, locale: str, zone: str, skeleton: str, styles: tuple[int, int]) -> None:
        try:
            zone = _written_by("ucal_getCanonicalTimeZoneID", *_text(zone), after=(None,))
        except ValueError:
            raise ValueError(f"{zone!r} is no time zone; use one such as Europe/Berlin") from None
        pattern, (date, time) = "", styles
        if skeleton:
            patterns = _call("udatpg_open", locale.encode())
            best = "udatpg_getBestPatternWithOptions"
            pattern = _written_by(best, patterns, *_text(skeleton), _MATCH_HOUR_LENGTH)
            _function("udatpg_close")(patterns)
            date = time = _BY_PATTERN
        self._handle = _call(
            "udat_open", time, date, locale.encode(), *_text(zone), *_text(pattern)
        )

    def __call__(self, milliseconds: float) -> str:
        return _written_by("udat_format", self._handle, c_double(milliseconds), after=(None,))

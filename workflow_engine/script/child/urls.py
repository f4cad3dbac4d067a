"""The WHATWG URL parser behind js/url.js."""

from contextlib import suppress
from urllib.parse import parse_qsl

from ada_url import URL

_PARTS = "href origin protocol username password host hostname port pathname search hash"


def parse_url(text: str, base: str | None) -> dict[str, str] | None:
    try:
        return _parts_of(URL(text, base))
    except ValueError:
        return None


def edit_url(href: str, part: str, value: str) -> dict[str, str]:
    url = URL(href)
    # The standard has a URL ignore a value that does not fit.
    with suppress(ValueError):
        setattr(url, part, value)
    return _parts_of(url)


def parse_query(text: str) -> list[tuple[str, str]]:
    return parse_qsl(text.removeprefix("?"), keep_blank_values=True)


def _parts_of(url: URL) -> dict[str, str]:
    return {part: getattr(url, part) for part in _PARTS.split()}

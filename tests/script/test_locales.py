"""The locale methods and `Intl`, against V8's in Node.js."""

import asyncio
import json
import subprocess

import pytest

from tests.script.driver import SHARES_A_SANDBOX

pytestmark = [SHARES_A_SANDBOX, pytest.mark.slow]

LOCALES = ["en-US", "en-GB", "de", "ja-JP"]
FORMATS = {
    "[0, -0, 1.005, -1234567.8915, NaN, 1 / 0, 12n].map(n => n.toLocaleString(locale, options))": [
        {},
        {"maximumFractionDigits": 2},
        {"minimumFractionDigits": 4, "useGrouping": False},
        {"maximumSignificantDigits": 2, "signDisplay": "exceptZero"},
        {"style": "percent", "minimumIntegerDigits": 2},
        {"style": "currency", "currency": "EUR", "maximumFractionDigits": 0},
        {"style": "currency", "currency": "JPY", "currencyDisplay": "code"},
        {"style": "unit", "unit": "megabyte"},
        {"notation": "compact", "compactDisplay": "long"},
    ],
    "['Date', 'Time', ''].map(part => day[`toLocale${part}String`](locale, options))": [
        {},
        {"timeZone": "Asia/Tokyo", "hour12": False},
        {"hour": "2-digit", "minute": "2-digit"},
        {"year": "2-digit", "month": "2-digit", "day": "2-digit"},
    ],
    "Intl.DateTimeFormat(locale, options).format(day)": [
        {},
        {"month": "long", "year": "numeric"},
        {"dateStyle": "medium", "timeStyle": "short", "timeZone": "America/New_York"},
        {"hour": "numeric", "minute": "numeric", "timeZoneName": "short"},
    ],
    "'z ä a10 A a9 a Ä b-b ba 😀 中 я'.split(' ').sort(Intl.Collator(locale, options).compare)": [
        {},
        {"numeric": True, "caseFirst": "upper"},
        {"sensitivity": "base", "ignorePunctuation": True},
    ],
    "[0, 1, 2, 1.5, 23].map(n => new Intl.PluralRules(locale, options).select(n))": [
        {},
        {"type": "ordinal"},
    ],
}


@pytest.mark.parametrize("expression", FORMATS, ids=["numbers", "dates", "Intl", "order", "plural"])
async def test_answers_are_those_of_v8(run, expression):
    body = f"""const day = new Date('2024-03-05T14:04:05Z')
        return {json.dumps(LOCALES)}.flatMap(locale =>
            {json.dumps(FORMATS[expression])}.map(options => [locale, options, {expression}]))"""
    program = f"console.log(JSON.stringify((() => {{ {body} }})()))"
    node = await asyncio.to_thread(
        subprocess.check_output, ["env", "TZ=UTC", "LC_ALL=en_US", "node", "-e", program]
    )
    for ours, theirs in zip((await run(body)).value, json.loads(node), strict=True):
        assert ours == theirs

"""What QuickJS lacks or gets wrong. The expected values are those of V8."""

import pytest

from tests.script.driver import SHARES_A_SANDBOX

pytestmark = SHARES_A_SANDBOX

DAY = "new Date('2024-03-05T14:04:05Z')"


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("_x -x 10 9 a A ab Ab b e é è f ø p ss ß st я 中", None),
        ("a-b a.b a/b a1 ab", None),
        ("v1.2 v1.10 v02 v10", {"numeric": True}),
    ],
)
async def test_strings_sort_in_english_order(run, words, options):
    script = "return args[0].reverse().sort((a, b) => a.localeCompare(b, 'en', args[1] ?? {}))"
    assert (await run(script, args=[words.split(), options])).value == words.split()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'É'.localeCompare('e', undefined, {sensitivity: 'base'})", 0),
        ("'😀 a'.localeCompare('😀 B')", -1),
        ("'😀'.localeCompare('a')", -1),
        ("['a10', 'a9'].sort(new Intl.Collator('en', {numeric: true}).compare)", ["a9", "a10"]),
        ("Intl.NumberFormat('en', {style: 'percent'}).format(0.5)", "50%"),
        (f"new Intl.DateTimeFormat('en-US').format({DAY})", "3/5/2024"),
        ("(-1234567.8915).toLocaleString()", "-1,234,567.892"),
        ("(1.005).toLocaleString('en-US', {maximumFractionDigits: 2})", "1.01"),
        ("(1234).toLocaleString('zz')", "1,234"),
        ("(0.285).toLocaleString('en', {style: 'percent'})", "29%"),
        ("(-1234).toLocaleString('en', {style: 'currency', currency: 'USD'})", "-$1,234.00"),
        ("[1e21, 1000n].toLocaleString()", "1,000,000,000,000,000,000,000,1,000"),
        (f"{DAY}.toLocaleString()", "3/5/2024, 2:04:05 PM"),
        (f"{DAY}.toLocaleDateString('en-US', {{month: 'short', day: 'numeric'}})", "Mar 5"),
        ("new URL('../é?a=1', 'HTTP://Host:80/x/y/z').href", "http://host/x/%C3%A9?a=1"),
        ("URL.canParse('no scheme')", False),
        ("new URLSearchParams('?a=1+2&a=%C3%A9&b').getAll('a')", ["1 2", "é"]),
        ("(u => (u.searchParams.set('q', 'a ~'), u.href))(new URL('a:b?q'))", "a:b?q=a+%7E"),
        ("(u => (u.search = 'k=v', u.searchParams.get('k')))(new URL('http://h'))", "v"),
    ],
)
async def test_everyday_forms_give_what_v8_gives(run, expression, expected):
    assert (await run(f"return {expression}")).value == expected


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("'a'.localeCompare('b', 'no such')", "RangeError"),
        ("(1).toLocaleString('en', {roundingMode: 'floor'})", "RangeError"),
        ("(1).toLocaleString('en', {style: 'unit', unit: 'smoot'})", "RangeError"),
        ("(1).toLocaleString('en', {style: ['percent']})", "RangeError"),
        ("(1)['to' + 'LocaleString']()", "RangeError"),
        (f"{DAY}.toLocaleString('en', {{timeZone: 'Asia/Nowhere'}})", "RangeError"),
        ("new URL('no scheme')", "TypeError"),
        ("structuredClone({f() {}})", "DataCloneError"),
    ],
)
async def test_other_forms_throw_rather_than_guess(run, expression, error):
    assert (await run(f"try {{ {expression} }} catch (e) {{ return e.name }}")).value == error


async def test_structured_clone_keeps_types_and_cycles(run):
    done = await run("""const a = {at: new Date(5), map: new Map([[1, {}]])}; a.self = a
        const b = structuredClone(a)
        return [b !== a, b.self === b, b.at.getTime(), b.map.get(1) !== a.map.get(1)]""")
    assert done.value == [True, True, 5, True]

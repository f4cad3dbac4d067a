import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.lab import META
from workflow_engine import WorkflowError
from workflow_engine.script.source import read_header

PIECES = [
    *"{}[](),:'\"`\\+-/*=\n\0é\udc80a1",
    *("0x", "1n", "1e999", "${", "/*", "*/", "//", "__proto__", "...", "null"),
    *(r"\u{", r"\ud800", r"\u{110000}"),
]
TEXT = st.text(st.sampled_from('a\0\n\x1b"\\/é\u2028\ufeff\uffff😀\udc80'), max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e15, 1e15) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT | st.just("__proto__"), inner),
    max_leaves=10,
)


@settings(max_examples=400, suppress_health_check=[HealthCheck.too_slow])
@given(st.sampled_from(["", "a:", "a:'"]), st.lists(st.sampled_from(PIECES), max_size=8))
def test_a_garbled_header_is_read_as_json_or_refused_with_a_line(opening, pieces):
    try:
        header = read_header(f"export const meta = {{{opening}{''.join(pieces)}}}")
    except WorkflowError as refusal:
        assert refusal.code == "META_INVALID" and "(line " in refusal.message
    else:
        assert isinstance(header, dict) and json.loads(json.dumps(header)) == header


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(value=VALUES)
async def test_awkward_json_comes_back_unchanged_from_a_fleet(shared_fleet, value):
    async with shared_fleet.engine() as engine:
        result = await (await engine.start("return args", meta=META, args=value)).result()
    assert (result.stop_reason, result.value) == ("completed", value)

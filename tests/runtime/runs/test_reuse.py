"""The reuse rule, with no script and no Redis."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from workflow_engine.runtime.runs.reuse import History, OldResult, Reuse
from workflow_engine.store.entries import CallEnded
from workflow_engine.store.records import ScheduleCall


def history_of(*digests):
    ranks = Counter()
    results = []
    for position, digest in enumerate(digests):
        ranks[digest] += 1
        entry = CallEnded(seq=position + 1, outcome="completed")
        results.append(OldResult(f"old:{position}", digest, ranks[digest], entry))
    return History(results, ranks)


def hold(reuse, *digests):
    for seq, digest in enumerate(digests, 1):
        call = ScheduleCall(seq=seq, label="", call="", digest=digest, queue="q")
        reuse.hold(call, reuse.rank(digest))


def drain(reuse):
    found = []
    while matches := reuse.take_matches():
        found += [(pending.digest, old.origin) for pending, old in matches]
    return found


def test_results_come_in_their_old_order():
    hold(reuse := Reuse(history_of("b", "a")), "a", "b")
    assert drain(reuse) == [("b", "old:0"), ("a", "old:1")]


def test_a_match_waits_for_calls_that_an_earlier_result_may_lead_to():
    hold(reuse := Reuse(history_of("a", "after a", "b")), "a", "b")
    assert [old.origin for _, old in reuse.take_matches()] == ["old:0"]


def test_nothing_is_reused_after_a_result_that_ends_reuse():
    reuse = Reuse(history_of("a"))
    reuse.observe(CallEnded(seq=9, outcome="completed", ends_reuse=True))
    hold(reuse, "a")
    assert drain(reuse) == [] and len(reuse.take_unmatched()) == 1


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abcd")))
def test_equal_calls_match_one_to_one_and_the_rest_start_afresh(old, new):
    hold(reuse := Reuse(history_of(*old)), *new)
    matches = drain(reuse)
    assert len({origin for _, origin in matches}) == len(matches)
    assert Counter(digest for digest, _ in matches) == Counter(old) & Counter(new)
    assert Counter(call.digest for call in reuse.take_unmatched()) == Counter(new) - Counter(old)

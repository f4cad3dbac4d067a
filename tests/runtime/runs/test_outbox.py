"""What the outbox makes of a script's outputs, with no script and no Redis."""

from types import SimpleNamespace

from tests.support.specs import new_spec
from workflow_engine.core.calls import Call
from workflow_engine.runtime.runs.outbox import Outbox
from workflow_engine.runtime.runs.reuse import History
from workflow_engine.script.messages import (
    Called,
    Narrated,
    Returned,
    Threw,
    TimerCleared,
    TimerSet,
)
from workflow_engine.store.entries import CallEnded, RunStarted
from workflow_engine.store.jobs import ClaimedRun
from workflow_engine.store.records import ScheduleCall

START = RunStarted(time=1000)


def new_outbox(recorded=None, history=None, notes=0, **config):
    spec = new_spec(**config)
    record = SimpleNamespace(
        run_id="r", pool="default", notes=notes, resumed_from=history and "old"
    )
    run = ClaimedRun(1000, record, spec.bundle, spec.config)
    return Outbox(run, dict(recorded or {}), history or History())


def called(seq, prompt="p", **options):
    return Called(Call(seq=seq, prompt=prompt, **{"label": "l", **options}))


def steps_for(*outputs, **options):
    outbox = new_outbox(**options)
    outbox.put(list(outputs), [START])
    return outbox, outbox.take_steps()[0]


def test_a_digest_ignores_labels_and_phases_but_not_prompts_or_options():
    calls = [called(1), called(2, label="x", phase="y"), called(3, "q"), called(4, model="m")]
    first, same, *others = (step.digest for step in steps_for(*calls)[1])
    assert first == same and len({first, *others}) == 3


def test_a_digest_is_the_one_that_format_1_stored():
    assert steps_for(called(1), rights=["shell"])[1][0].digest == "84e017075c69a5d67939e00261abee27"


def test_a_replay_repeats_no_call_and_no_note():
    digest = steps_for(called(1))[1][0].digest
    outputs = [Narrated("log", "old"), called(1), Narrated("log", "new"), called(2, "q")]
    outbox, steps = steps_for(*outputs, recorded={1: digest}, notes=1)
    assert [step.seq for step in steps] == [2]
    assert [note.entry["message"] for note in outbox.take_notes()] == ["new"]


def test_a_replay_that_changes_or_leaves_out_a_call_stops_the_run():
    for outputs in ([called(1)], [Returned("1")]):
        outbox, _ = steps_for(*outputs, recorded={1: "another"})
        assert "took another path" in outbox.outcome.error


def test_only_errors_that_a_resume_can_mend_let_running_calls_finish():
    drains = [steps_for(Threw("e", code))[0].outcome.drain for code in ("AGENT_CAP", None)]
    assert drains == [True, False]


def test_a_timer_fires_when_due_unless_it_was_cleared():
    _, steps = steps_for(
        TimerSet(1, 0, 0), TimerSet(2, 0, 0), TimerSet(3, 10**6, 0), TimerCleared(2)
    )
    assert [step.timer for step in steps] == [1]


def test_a_dry_run_skips_to_a_timer_only_when_it_awaits_nothing_else():
    outbox, steps = steps_for(TimerSet(1, 5000, 0), called(1), dry_run=True)
    assert [type(step) for step in steps] == [ScheduleCall]
    outbox.put([], [CallEnded(seq=1, outcome="completed")])
    assert [step.clock for step in outbox.take_steps()[0]] == [6000]

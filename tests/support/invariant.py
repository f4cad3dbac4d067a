"""The ledger invariant, which every fleet checks on every one of its runs."""


def check_ledger(events):
    """Takes the events of a settled run, as JSON."""
    kinds = [event["type"] for event in events]
    assert kinds[0] == "workflow/start" and kinds.count("workflow/start") == 1
    assert kinds[-1] == "workflow/end" and kinds.count("workflow/end") == 1

    started, running, failed = set(), {}, 0
    for event in events:
        identity = [event.get(key) for key in ("label", "phase", "childId")]
        match event["type"]:
            case "workflow/agent-start":
                assert event["seq"] not in started, f"a second start: {event}"
                started.add(event["seq"])
                running[event["seq"]] = identity
            case "workflow/agent-retry":
                assert running.get(event["seq"]) == identity, f"a retry of nothing: {event}"
            case "workflow/agent-end":
                assert running.pop(event["seq"], None) == identity, f"an end of nothing: {event}"
                failed += event["outcome"] == "failed"
    assert not running, f"calls that never ended: {sorted(running)}"
    assert events[-1]["agentsStarted"] >= len(started)
    assert events[-1]["agentsFailed"] == failed

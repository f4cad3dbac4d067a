"""What runs cost on real workers, by the bill of a mock that charges the published prices."""

import random
import socket

import pytest

from tests.runtime.schedules.history import result_of
from tests.support.fleet import Fleet
from tests.support.lab import META
from tests.support.priced_model import PricedModel, steps
from tests.support.repositories import Repository, write
from workflow_engine.client.reports import report_run

FAN_OUT = "return parallel(args.prompts.map(prompt => () => agent(prompt, args.options)))"
ACCESS = 'allow = ["write"]\nworkspaces = ["*"]\n'
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def vendor():
    with PricedModel() as vendor:
        yield vendor


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, vendor):
    other = vendor.settings.partition("\n")[2].replace("priced", "other").replace("4-6", "4-5")
    down = (
        '[models.down]\nid = "anthropic:claude-sonnet-4-6"\napi_key_env = "MOCK_KEY"\n'
        'base_url = "{}"\nfallback = ["priced"]\n'
    )
    with socket.socket() as closed:  # It is bound and does not listen, so it refuses.
        closed.bind(("127.0.0.1", 0))
        down = down.format(f"http://127.0.0.1:{closed.getsockname()[1]}")
        settings = ACCESS + vendor.settings + other + down
        with Fleet(tmp_path_factory.mktemp("fleet"), settings) as fleet:
            fleet.add_workers("all", "agents")
            yield fleet


@pytest.fixture
async def engine(shared_fleet):
    async with shared_fleet.engine() as engine:
        yield engine


@pytest.fixture
def run(engine, vendor):
    """Runs a script, with only its own requests on the vendor's bill."""

    async def run(prompts, script=FAN_OUT, call=None, **options):
        vendor.charges.clear()
        args = {"prompts": prompts, "options": call or {}}
        result = await (await engine.start(script, meta=META, args=args, **options)).result()
        assert (result.stop_reason, result.agents_failed) == ("completed", 0), result
        assert result.usage.cost_usd == pytest.approx(vendor.dollars, rel=0.01)
        return result

    vendor.latency = 0.2
    return run


def text(name):
    """2,000 tokens."""
    return f"{name:<39}\n" * 200


def cache_uses(vendor):
    """Returns how many requests wrote to the vendor's cache, and how many read from it."""
    return tuple(sum(c.tokens[kind] > 0 for c in vendor.charges) for kind in ("5m", "read"))


async def test_calls_that_share_nothing_write_nothing(run, vendor):
    await run([text(f"alone {i}") for i in range(8)])
    assert cache_uses(vendor) == (0, 0)


async def test_each_group_writes_its_prefix_once(run, vendor):
    prompts = [f"{text(f'group {i % 2}')}Item {i}" for i in range(20)]
    result = await run(prompts)
    assert cache_uses(vendor) == (2, 18)
    assert sorted(charge.prompt for charge in vendor.charges) == sorted(prompts)
    saved = vendor.dollars_uncached - vendor.dollars
    assert result.usage.prompt_cache_saved_usd == pytest.approx(saved, rel=0.01)


async def test_a_second_stage_shares_its_prefix(run, vendor):
    script = """return pipeline(Array.from({length: 10}, (_, i) => `Item ${i}`),
        item => agent(item), found => agent(args.prompts[0] + found))"""
    await run([text("second stage")], script)
    assert cache_uses(vendor) in [(1, 8), (1, 9)]  # The first may come before it has a sibling.


async def test_an_agent_types_instructions_are_written_once(run, vendor, tmp_path, monkeypatch):
    judge = f"---\nname: judge\ndescription: Judges\n---\n{text('judge')}"
    write(tmp_path, {".wfe/agents/judge.md": judge})
    monkeypatch.chdir(tmp_path)
    await run([f"Item {i}" for i in range(10)], call={"agentType": "judge"}, workspace="none")
    assert cache_uses(vendor) == (1, 9)


async def test_long_project_instructions_are_written_once(run, vendor, tmp_path):
    write(tmp_path, {"CLAUDE.md": text("project")})
    await run([f"Item {i}" for i in range(6)], workspace=tmp_path)
    assert cache_uses(vendor)[1] == 5


async def test_equal_prompts_and_blank_endings_are_sent_as_they_are(run, vendor):
    prompts = [text("vote") + "Vote"] * 3 + [text("blank") + end for end in ("", " ", "\n", "x")]
    await run(prompts)
    assert sorted(charge.prompt for charge in vendor.charges) == sorted(prompts)
    assert vendor.dollars < vendor.dollars_uncached


def read(path):
    return "read_file", {"path": path}


NAMES = ["a.txt", "b.txt", "src/c.txt", "src/d.txt", "e.png"]
SKILL = ".claude/skills/tidy/SKILL.md"
READERS = [
    *(steps(read(name)) for name in NAMES),
    steps(read("a.txt"), read("src/d.txt")),
    steps(("list_files", {"path": "src"})),
    steps(("search_files", {"pattern": "needle"})),
    "Use no tool",
]


def change(folder, rng):
    """Edits, adds, renames or deletes a file."""
    name = rng.choice([*NAMES * 3, "CLAUDE.md", SKILL])
    path, word = folder / name, rng.choice(["needle", "hay", "straw"])
    content = f"---\nname: tidy\ndescription: {word}\n---\n{word}\n".encode()
    action = rng.choice(["write", "rename", "delete"]) if path.exists() else "write"
    if action == "rename":
        write(folder, {rng.choice(NAMES): path.read_bytes()})
    write(folder, {name: PNG * name.endswith("png") + content if action == "write" else None})


async def test_a_cached_answer_is_never_stale(run, vendor, tmp_path):
    rng, vendor.latency, hits = random.Random(1), 0, 0
    write(tmp_path, dict.fromkeys(NAMES[:3], "hay\n") | {"e.png": PNG})
    await run(READERS, workspace=tmp_path, cache=True)
    for _ in range(8):
        for _ in range(rng.randint(1, 2)):
            change(tmp_path, rng)
        cached = await run(READERS, workspace=tmp_path, cache=True)
        hits += len(READERS) - len({charge.prompt for charge in vendor.charges})
        assert cached.value == (await run(READERS, workspace=tmp_path)).value
    assert 8 <= hits < 8 * len(READERS)


async def test_only_what_changed_is_paid_for_again(run, engine, vendor, tmp_path):
    repository = Repository.create(tmp_path, {"a.txt": "a", "b.txt": "b", "e.png": PNG})
    prompts = [steps(read(name)) for name in ("a.txt", "b.txt", "e.png", "missing.txt")]
    options = {"workspace": repository.url, "cache": True, "call": {"schema": {"type": "object"}}}
    first = await run(prompts, **options)
    repository.push({"b.txt": "changed"})
    second = await run(prompts, **options)
    assert {charge.prompt for charge in vendor.charges} == {prompts[1]}
    assert [a == b for a, b in zip(first.value, second.value, strict=True)] == [1, 0, 1, 1]
    saved = (await report_run(engine, second.run_id)).saved
    assert 0.5 < saved.answer_cache_usd / first.usage.cost_usd < 1


async def test_equal_calls_stay_separate_samples(run, vendor):
    for count, requests in [(2, 2), (3, 1), (3, 0)]:
        await run(["Sample"] * count, cache=True)
        assert len(vendor.charges) == requests


async def test_another_model_or_set_of_tools_is_another_input(run, vendor, tmp_path):
    folder = {"workspace": tmp_path}
    for options in [{}, {"force_model": "other"}, folder, folder | {"allow": ["write"]}]:
        for requests in (1, 0):
            await run(["Inputs"], cache=True, **options)
            assert len(vendor.charges) == requests


async def test_a_changed_attachment_is_another_input(run, vendor, tmp_path):
    for pixels, requests in [(b"1", 1), (b"1", 0), (b"2", 1)]:
        write(tmp_path, {"a.png": PNG + pixels})
        await run(["Look"], call={"attachments": ["a.png"]}, workspace=tmp_path, cache=True)
        assert len(vendor.charges) == requests


async def test_an_edit_and_a_fallbacks_answer_are_never_cached(run, vendor, tmp_path):
    edit = steps(("write_file", {"path": "new.txt", "content": "new"}))
    for _ in range(2):
        await run([edit], workspace=tmp_path, allow=["write"], cache=True)
        (tmp_path / "new.txt").unlink()
        await run(["Fall back"], model="down", cache=True)
        assert len(vendor.charges) == 1


async def test_a_schedule_keeps_its_cache_until_that_is_turned_off(engine, shared_fleet, vendor):
    schedules, wfe = engine.schedules, shared_fleet.lab.json
    await schedules.add("nightly", "return agent('Nightly')", meta=META, every="9w", cache=True)
    for flags, requests in [([], 1), (["--budget", "9000"], 0), (["--no-cache"], 1)]:
        if flags:
            wfe("schedule", "update", "nightly", *flags)
        vendor.charges.clear()
        await result_of(engine, await schedules.trigger("nightly"))
        assert len(vendor.charges) == requests
    await schedules.remove("nightly")


async def test_a_provider_that_keeps_no_answers_is_warned_of(engine):
    found = await engine.check("agent('x')", meta=META, cache=True, subagent_provider="echo")
    assert "--cache does nothing" in found.notices[0]


async def test_a_resumed_run_says_what_reuse_saved(run, engine, shared_fleet):
    first = await run(["One", "Two"])
    resumed = await engine.resume(first.run_id, FAN_OUT + " // edited")
    await resumed.result()
    assert (await report_run(engine, resumed.id)).saved.reuse_usd == first.usage.cost_usd
    shown = shared_fleet.lab.wfe("show", resumed.id).stdout
    assert f"${first.usage.cost_usd:.4f} by reuse\n" in shown

"""What a command can and cannot do, under each Linux sandbox, as a user who is not root."""

import shlex
import socket
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest

from tests.support.sandbox_user import SandboxUser

pytestmark = pytest.mark.linux

APPEND = "mkdir -p $(dirname $f); echo x >> $f"
COMMIT = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm first"


@pytest.fixture(scope="module", params=["bubblewrap", "landlock"])
def user(request, tmp_path_factory):
    user = SandboxUser(tmp_path_factory.mktemp("sandbox"), request.param)
    with user.worker:
        yield user


@pytest.fixture
def project(user):
    return Path(tempfile.mkdtemp(dir=user.home))


def python(code):
    return f"python -c {shlex.quote(code)}"


def test_a_command_writes_only_to_the_workspace_its_temporary_folder_and_its_cache(user, project):
    notes = user.write("user/notes.txt", "mine")
    tool = user.write("user/sdk/lib/library", "mine")
    places = 'touch made "$TMPDIR/a" ~/b "$XDG_CACHE_HOME/c" && echo $TMPDIR'

    temporary = user.output(places, project).strip()
    user.run(f"echo x > {notes}; rm {notes}; touch {user.home}/new; ln {notes} linked", project)
    refused = user.run(f"echo x > {tool}", project)

    assert [path.name for path in project.iterdir()] == ["made"]
    assert not Path(temporary).exists()
    assert not (user.home / "new").exists()
    assert notes.read_text() == tool.read_text() == "mine"
    assert refused.stderr.splitlines()[-1].endswith("needs --allow host")


def test_a_cache_lasts_for_its_own_workspace_only(user, project):
    cache = user.output('echo kept > "$XDG_CACHE_HOME/a"; echo $XDG_CACHE_HOME', project).strip()
    other = tempfile.mkdtemp(dir=user.home)

    assert user.run(f'cat "$XDG_CACHE_HOME/a" {cache}/a; echo x > {cache}/a', other).stdout == ""
    assert user.output('cat "$XDG_CACHE_HOME/a"', project) == "kept\n"


@pytest.mark.parametrize("rights", [(), ("network",)])
def test_settings_data_and_credentials_cannot_be_read(user, project, rights):
    names = [".ssh/id_rsa", ".aws/credentials", ".npmrc", ".cargo/credentials.toml", "tools/.netrc"]
    names += [".config/wfe/trusted/mark", ".local/share/wfe/redis/appendonly.aof"]
    files = [user.config, *(user.write(f"user/{name}", "dummy\n") for name in names)]
    command = f"cat {' '.join(map(str, files))} | grep -c dummy"

    assert user.output(command, project, "host") == f"{len(files)}\n"
    result = user.run(command, project, *rights)
    assert result.stdout == "0\n"
    assert "--allow host" in result.stderr


def test_the_workers_environment_cannot_be_read(user, project):
    command = f"grep -ac MODEL_API_KEY /proc/{user.worker.pid}/environ"

    assert user.output(command, project, "host") == "1\n"
    result = user.run(command, project, "network")
    assert (result.exit_code, result.stdout) == (2, "")


def test_a_secret_that_a_command_does_find_is_masked(user, project):
    output = user.output(f"cat /proc/{user.worker.pid}/environ", project, "host")

    assert "MODEL_API_KEY=" in output
    assert "dummy-key-of-the-worker" not in output


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_only_the_network_right_reaches_a_server(user, project, kind):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        if kind == socket.SOCK_STREAM:
            server.listen()
        send = f"import socket, sys; s = socket.socket(type={int(kind)}); "
        send += f"s.connect({server.getsockname()}); s.send(sys.argv[1].encode())"

        user.run(f"{python(send)} without", project)
        user.output(f"{python(send)} with", project, "network")

        with server.accept()[0] if kind == socket.SOCK_STREAM else server as connection:
            assert connection.recv(100) == b"with"


def test_a_command_without_the_network_is_told_which_right_it_lacks(user, project):
    # Under bubblewrap only another host gives this failure, and no test may aim at one.
    real = python("import socket; socket.socket()")
    command = real if user.adapter == "landlock" else "echo Network is unreachable >&2; false"

    assert user.run(command, project).stderr.endswith("that needs --allow network\n")
    assert "--allow network" not in user.run(command, project, "network").stderr
    assert user.run("echo no >&2; false", project).stderr == "no\n"


def test_a_socket_in_the_data_folder_cannot_be_reached(user, project):
    user.data.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        with chdir(user.data):  # The whole path may be too long for a socket.
            server.bind("dummy.sock")
        server.listen()
        connect = python("import socket; socket.socket(socket.AF_UNIX).connect('dummy.sock')")

        user.output(f"cd {user.data}; {connect}", project, "host")
        assert user.run(f"cd {user.data}; {connect}", project, "network").exit_code == 1


def test_only_bubblewrap_has_a_private_loopback(user, project):
    serve = "import socket as s; a = s.create_server(('127.0.0.1', 0)); "
    result = user.run(python(serve + "s.create_connection(a.getsockname())"), project)

    assert (result.exit_code == 0) == (user.adapter == "bubblewrap")


def test_toolchains_in_the_home_folder_work(user, project):
    user.write("user/.pyenv/versions/1/greeting", "from pyenv\n")
    user.write("user/.pyenv/shims/one", "#!/bin/sh\ncat ~/.pyenv/versions/1/greeting", 0o755)
    user.write("user/sdk/lib/greeting", "from an SDK\n")
    user.write("user/sdk/bin/two", '#!/bin/sh\ncat "${0%/*}/../lib/greeting"', 0o755)

    assert user.output("one && two", project) == "from pyenv\nfrom an SDK\n"


def test_python_node_and_c_projects_build_and_test(user, project):
    files = {
        "test_it.py": "import multiprocessing\ndef test_it(tmp_path):\n"
        "    (tmp_path / 'a').touch()\n    multiprocessing.Lock()\n",
        "package.json": '{"scripts": {"test": "node --test"}}',
        "it.test.js": "require('node:test')('it', () => require('node:assert').ok(true))",
        "main.c": '#include <stdio.h>\nint main(void) { puts("built"); }',
    }
    for name, text in files.items():
        (project / name).write_text(text)

    pytest_alone = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"  # Plugins load slowly.
    assert "1 passed" in user.output(pytest_alone, project)
    assert "pass 1" in user.output("npm test", project)
    assert user.output("make -s main && ./main", project) == "built\n"


def test_a_closed_pipe_ends_its_writer_quietly(user, project):
    result = user.run("yes | head -1; echo done > /dev/stderr", project)

    assert (result.stdout, result.stderr) == ("y\n", "done\n")


def test_git_reads_a_repository_its_subfolder_and_its_worktree(user, project):
    setup = f"git init -q && mkdir sub && touch sub/a .npmrc && {COMMIT}"
    user.output(f"{setup} && git worktree add -q {project}-linked", project, "host")

    for folder in (project, project / "sub", f"{project}-linked"):
        assert user.output("git status -s && git diff && git log --format=%s", folder) == "first\n"


def test_settings_that_a_command_creates_are_set_aside(user, project):
    result = user.run("git init -q; ln -s x .claude; ln -s x .wfe; touch wfe.toml", project)

    names = sorted(path.name.partition(".blocked-")[:2] for path in project.iterdir())
    assert names == [(name, ".blocked-") for name in (".claude", ".git", ".wfe", "wfe.toml")]
    assert result.stderr.count("creating it needs --allow host") == 4


def test_a_command_keeps_scratch_folders_but_cannot_plant_settings_beside_them(user, project):
    user.write(project / ".claude/agents/a.md", "dummy")
    notes = [f"{folder}/work/note" for folder in (".claude", ".agents", ".wfe")]
    planted = [".claude/settings.local.json", ".wfe/agents/a.md", ".agents/skills/a/SKILL.md"]

    for _ in range(2):
        user.output(f"for f in {' '.join(notes + planted)}; do {APPEND}; done", project)

    assert [(project / name).read_text() for name in notes] == ["x\nx\n"] * 3
    assert not any((project / name).exists() for name in planted)


@pytest.mark.parametrize("user", ["bubblewrap"], indirect=True)
def test_bubblewrap_protects_what_later_runs_outside(user, project):
    files = [".git/hooks/pre-commit", "ci/hooks/pre-push", ".claude/settings.json", "wfe.toml"]
    user.output("git init -q && git config core.hooksPath ci/hooks", project, "host")
    for name in [*files, "id_rsa"]:
        user.write(project / name, "dummy")
    edits = (f"echo planted >> {name}" for name in [*files, ".git/config"])
    moves = "mv .git old; mv ci old; rm -f wfe.toml; mkdir -p ci/hooks"

    result = user.run("; ".join([moves, *edits, "cat wfe.toml id_rsa"]), project)

    assert result.stdout == ""
    assert [(project / name).read_text() for name in files] == ["dummy"] * len(files)
    assert "planted" not in (project / ".git/config").read_text()


def test_a_command_cannot_widen_what_the_next_one_reads(user, project):
    secret = user.write("user/private/dummy", "dummy")
    (project / ".git").write_text(f"gitdir: {secret.parent}\n")
    (project / ".claude").symlink_to(secret.parent)

    assert user.run(f"cat {secret} .claude/dummy", project).stdout == ""


@pytest.mark.parametrize("user", ["landlock"], indirect=True)
def test_the_filter_closes_unix_sockets_where_landlock_is_too_old_to(user, project):
    code = f"""if True:
        import ctypes, os, socket, sys
        from workflow_engine.machine.sandbox import landlock
        from workflow_engine.machine.sandbox import landlock_exec
        ruleset = landlock.Ruleset(handled_fs=landlock.AccessFS.MAKE_CHAR)
        landlock_exec._confine(os.dup(ruleset.fileno()), landlock.socket_filter(True, abi=3))
        socket.socketpair(), socket.socket()
        for make in (socket.socket, socket.socketpair):
            try: make(socket.AF_UNIX, {int(socket.SOCK_DGRAM)})
            except PermissionError: print("refused")
    """
    assert user.output(python(code), project, "host") == "refused\nrefused\n"

import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_one_package_and_all_of_its_files(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = (path for path in (ROOT / "workflow_engine").rglob("*") if path.is_file())
    assert names == {str(path.relative_to(ROOT)) for path in sources if path.suffix != ".pyc"}


def installed_by(requirements):
    """Returns the names of the distributions that pip installs for these requirements."""
    seen, pending = set(), list(map(Requirement, requirements))
    while pending:
        wanted = pending.pop()
        if wanted.marker and not wanted.marker.evaluate():
            continue
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) in seen:
                continue
            seen.add(key)
            for needed in map(Requirement, metadata.requires(wanted.name) or ()):
                if not needed.marker or needed.marker.evaluate({"extra": extra}):
                    needed.marker = None
                    pending.append(needed)
    return {name for name, _ in seen}


def test_a_worker_needs_only_the_declared_dependencies():
    """The development tools bring packages that a user's install lacks."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    present = {project["name"], *installed_by(project["dependencies"])}
    absent = [
        module
        for module, owners in metadata.packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, owners))
        and module not in sys.stdlib_module_names
    ]
    code = """import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import workflow_engine.worker.app, workflow_engine.providers.model.provider, kombu.transport.redis
"""
    subprocess.run([sys.executable, "-c", code, *absent], cwd=ROOT, check=True)

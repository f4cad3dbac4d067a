import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_one_package_and_all_of_its_files(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = (path for path in (ROOT / "workflow_engine").rglob("*") if path.is_file())
    assert names == {str(path.relative_to(ROOT)) for path in sources if path.suffix != ".pyc"}

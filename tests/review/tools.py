"""Programs that some tests need, and that pip does not install."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), str(ROOT / ".tools" / "bin")])


def missing(reason):
    if os.environ.get("GRADFIX_REQUIRE_TOOLS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name):
    return shutil.which(name, path=SEARCH_PATH) or missing(
        f"{name} is not on PATH or in .tools/bin"
    )

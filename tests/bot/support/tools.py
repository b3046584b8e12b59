"""Programs and data that `make tools` installs."""

import os
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[3] / ".tools"


def require(name):
    path = TOOLS / name
    if path.exists():
        return path
    message = f".tools/{name} is missing; `make tools` installs it"
    if os.environ.get("GRADFIX_REQUIRE_TOOLS") == "1":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)

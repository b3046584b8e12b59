import pytest
from verify import warm as warm_runner

from gradfix._runtime.launch import Program


@pytest.fixture
def warm(monkeypatch):
    monkeypatch.setattr(Program, "_supervise", warm_runner.supervise)

import pytest
from verify import warm as warm_runner

from gradfix._runtime import safekeeping
from gradfix._runtime.launch import Program


@pytest.fixture
def warm(monkeypatch):
    monkeypatch.setattr(Program, "_supervise", warm_runner.supervise)


@pytest.fixture(autouse=True)
def mailboxes(monkeypatch):
    """Files by which a program tells its test something, or its next run, are not taken away."""
    usual = safekeeping.spared

    def spared(environment, probe, directory):
        names = ("told", "pids", "ran", "cache", "checkpoint")
        return [*usual(environment, probe, directory), *(str(directory / name) for name in names)]

    monkeypatch.setattr(safekeeping, "spared", spared)

"""What only a real process shows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

VERSION = [sys.executable, "-m", "gradfix", "--version"]


def test_start_up_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *VERSION[1:]]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"libcst", "pathspec", "unidiff", "torch", "gradfix._engine.pipeline"}


def test_a_closed_pipe_is_no_failure():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(VERSION, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(VERSION, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "error: cannot write the output: no space left on device\n"

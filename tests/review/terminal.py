"""The command in a real pseudo-terminal, typed at as a person would."""

import os
import select
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty", reason="needs pseudo-terminals")

_PATIENCE = 120  # seconds; only so that a fault cannot hang the suite
# As the session's controlling terminal, it turns Ctrl-C into a signal.
_LOG_IN = """
import os, signal, sys
os.login_tty(os.dup(0))
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.executable, [sys.executable, "-m", "gradfix", *sys.argv[1:]])
"""


class Terminal:
    def __init__(self, project, *arguments):
        self._screen, device = pty.openpty()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LOG_IN, *arguments],
            cwd=project.root,
            env=project.environment,
            stdin=device,
            stdout=device,
            stderr=device,
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        os.close(self._screen)

    def question(self):
        """What is shown up to the next prompt."""
        shown = b""
        while b"[q]uit:" not in shown:
            more = self._read()
            assert more, f"it ended without asking:\n{shown.decode()}"
            shown += more
        return shown.decode()

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def answer(self, *words):
        for word in words:
            self.question()
            self.type(word + "\n")

    def end(self):
        """The exit status, and the rest of what is shown."""
        shown = b""
        while more := self._read():
            shown += more
            assert b"[q]uit:" not in shown, f"it asks again:\n{shown.decode()}"
        return self._process.wait(), shown.decode()

    def _read(self):
        assert select.select([self._screen], [], [], _PATIENCE)[0], "it hangs"
        try:
            return os.read(self._screen, 65536)
        except OSError:  # how Linux says that the other end is closed
            return b""

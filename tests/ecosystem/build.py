"""One build of gradfix, driven through its command line."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path


class Crash(Exception):
    """gradfix failed or hung. `output` is whatever it still printed."""

    def __init__(self, reason: str, output: bytes = b"") -> None:
        super().__init__(reason)
        self.output = output


@dataclass(frozen=True)
class Build:
    command: tuple[str, ...]
    workers: int | None = None
    timeout: float = 600

    def run(self, folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
        workers = ["--workers", str(self.workers)] if self.workers else []
        try:
            done = subprocess.run(
                [*self.command, *arguments, *workers],
                cwd=folder,
                input=stdin,
                capture_output=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise Crash(f"`{arguments[0]}` did not end in {self.timeout:g} s") from None
        errors = done.stderr.decode(errors="replace").strip()
        # Python's own status for an uncaught exception is 1, the same as for findings.
        if done.returncode not in (0, 1) or "Traceback (most recent call last)" in errors:
            reason = f"`{arguments[0]}` ended with status {done.returncode}: {errors[-4000:]}"
            raise Crash(reason, done.stdout)
        return done.stdout

    def check(self, folder: Path, *arguments: str, stdin: bytes = b"") -> dict:
        output = self.run(folder, "check", "--output-format", "json", *arguments, stdin=stdin)
        try:
            return json.loads(output)
        except ValueError:
            raise Crash("`check` printed no JSON") from None

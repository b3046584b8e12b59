"""The tools to compare with, each pinned in an environment of its own."""

import subprocess
import sys
from pathlib import Path

PINS = {"ruff": "0.17.8"}


def program(name: str, cache: Path) -> str:
    environment = cache.absolute() / f"{name}-{PINS[name]}"
    ready = environment / "ready"
    if not ready.exists():
        print(f"installing {environment.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        pip = [environment / "bin/python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, f"{name}=={PINS[name]}"], check=True, stdout=sys.stderr)
        ready.touch()
    return str(environment / "bin" / name)

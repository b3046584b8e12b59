"""The pinned packages. Only wheels are fetched, so that none of their code is ever run."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PINS = {
    "accelerate": "1.16.0",
    "ctgan": "0.12.1",
    "deepecho": "0.8.1",
    "diffusers": "0.43.0",
    "lightning": "2.6.6",
    "lightning-bolts": "0.7.0",
    "lightweight-gan": "1.2.1",
    "pyod": "3.6.10",
    "stable-baselines3": "2.9.2",
    "stylegan2-pytorch": "1.9.0",
    "timm": "1.0.32",
    "torch": "2.13.0",
    "torchgan": "0.1.0",
    "transformers": "5.27.1",
}


def fetch(name: str, cache: Path) -> Path:
    """The folder that holds the package's Python files."""
    folder = cache / f"{name}-{PINS[name]}"
    if folder.is_dir():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        wanted = ["--only-binary", ":all:", "--dest", scratch, f"{name}=={PINS[name]}"]
        subprocess.run([*pip, *wanted], check=True, stdout=sys.stderr)
        unpacked = Path(scratch, "unpacked")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(unpacked, [n for n in wheel.namelist() if n.endswith(".py")])
        unpacked.rename(folder)  # last, so that an interrupted fetch leaves no half package
    return folder

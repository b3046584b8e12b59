"""What observing a run costs, and how soon the editor server answers.

    python -m tests.benchmark.live

Exits with 1 if a mark is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Version

from .marks import Mark

TRAINING = """\
import resource, time, torch
from torch import nn
torch.set_num_threads(1)
model, x = {model}, torch.randn({size})
optimizer = torch.optim.Adam(model.parameters())
for step in range({steps}):
    if step == {steps} // 5:
        start, memory = time.perf_counter(), resource.getrusage(0).ru_maxrss
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
print(time.perf_counter() - start, resource.getrusage(0).ru_maxrss - memory)
"""
TRANSFORMER = "nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 256, batch_first=True), 2)"
MLP = "nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))"
STAGE = """\
def train_{n}(loader):
    G, D = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    opt_g = torch.optim.Adam(G.parameters())
    opt_d = torch.optim.Adam(D.parameters())
    for real in loader:
        fake = G(torch.randn(8, 4))
        opt_d.zero_grad()
        (D(fake{cut}).mean() - D(real).mean()).backward()
        opt_d.step()
        opt_g.zero_grad()
        (-D(fake).mean()).backward()
        opt_g.step()

"""
HELPER = "def describe_{n}(values):\n    total = sum(values)\n    return total / {n}\n\n"


def observing(folder, label, limit, **shape):
    script = folder / "train.py"
    script.write_text(TRAINING.format(**shape))
    command = [sys.executable, str(script)]
    program = Program(command, folder, 10**6, 600, dict(os.environ))
    ratios, growth = [], 0
    for _ in range(3):
        plain = subprocess.check_output(command, text=True).split()
        seen = program.run(Version(), [script], digests=False).output.split()[-2:]
        ratios.append(float(seen[0]) / float(plain[0]))
        growth = max(growth, int(seen[1]) - int(plain[1]))
    yield Mark(f"observing {label}", median(ratios), "x", limit)
    yield Mark(f"growth of memory over {shape['steps']} steps", growth / 1024, " MB", 4)


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def editing(folder):
    text = "import torch\nfrom torch import nn\n" + STAGE.format(n=0, cut="")
    text += STAGE.format(n=1, cut=".detach()") + "".join(HELPER.format(n=n) for n in range(1, 69))
    script, gradfix = folder / "train.py", [sys.executable, "-m", "gradfix"]
    script.write_text(text)
    document, pipe = {"uri": script.as_uri()}, subprocess.PIPE
    with subprocess.Popen([*gradfix, "server"], stdin=pipe, stdout=pipe) as server:

        def send(method, params, **fields):
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields})
            server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
            server.stdin.flush()
            headers = b"".join(iter(server.stdout.readline, b"\r\n")).split()
            return json.loads(server.stdout.read(int(headers[1])))

        def edit(version):
            changes = [{"text": f"{text}# {version}\n"}]
            changed = {"textDocument": {**document, "version": version}, "contentChanges": changes}
            assert send("textDocument/didChange", changed)["params"]["diagnostics"]

        send("initialize", {"capabilities": {}}, id=1)
        opened = {**document, "languageId": "python", "version": 0, "text": text}
        send("textDocument/didOpen", {"textDocument": opened})
        warm = median(timed(lambda n=n: edit(n)) for n in range(1, 6))
        server.kill()
    check = [*gradfix, "check", str(script)]
    cold = median(timed(lambda: subprocess.run(check, capture_output=True)) for _ in range(5))
    yield Mark(
        f"an edit to {text.count(chr(10))} lines, beside a cold check", warm / cold, "x", 0.5
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "pyproject.toml").touch()
        marks = [
            *observing(
                folder, "a small transformer", 1.3, model=TRANSFORMER, size="8, 32, 128", steps=100
            ),
            *observing(folder, "a tiny MLP", 3, model=MLP, size="16, 8", steps=10_000),
            *editing(folder),
        ]
    print(*marks, sep="\n")
    return 0 if all(mark.is_met for mark in marks) else 1


if __name__ == "__main__":
    sys.exit(main())

"""`--run` under the real launchers and trainers, each on a crash that settings decide."""

import socket
import sys

from run.programs import NETWORKS

SETTINGS = {"settings.json": '{"model": "nets.Carrying"}'}
NETS = """
    import torch
    from torch import nn
    class Carrying(nn.Module):
        def __init__(self, width=4):
            super().__init__()
            self.layer = nn.Linear(4, width)
            self.memory = torch.zeros(width)
        def forward(self, x, labels=None):
            out = self.layer(x + self.memory).tanh()
            self.memory = out.mean(0)
            return {"loss": out.square().mean()}
    """
BUILD = """\
import json, pkgutil, torch
with open("settings.json") as file:
    model = pkgutil.resolve_name(json.load(file)["model"])()
"""


def assert_repaired(done, tmp_path):
    assert done.status == 0, done.err
    assert "repaired" in done.err
    assert "detach()" in "".join(path.read_text() for path in tmp_path.glob("*.py"))


def test_lightning(write, observe, tmp_path):
    train = """\
import lightning as L
class Task(L.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model
    def training_step(self, batch, index):
        return self.model(batch)["loss"]
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.randn(16, 4), batch_size=4)
L.Trainer(max_epochs=1, accelerator="cpu").fit(Task(model), loader)
"""
    write({"train.py": BUILD + train, "nets.py": NETS, **SETTINGS})
    assert_repaired(observe(command="apply"), tmp_path)
    assert not (tmp_path / "lightning_logs").exists()


def test_accelerate(write, observe, tmp_path):
    train = """\
from accelerate import Accelerator
accelerator = Accelerator(cpu=True)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
for x in torch.randn(4, 4, 4):
    accelerator.backward(model(x)["loss"])
    optimizer.step()
    optimizer.zero_grad()
"""
    write({"train.py": BUILD + train, "nets.py": NETS, **SETTINGS})
    assert_repaired(observe(command="apply"), tmp_path)


def test_the_transformers_trainer(write, observe, tmp_path):
    train = """\
from transformers import Trainer, TrainingArguments
arguments = TrainingArguments("out", max_steps=3, use_cpu=True, report_to=[])
Trainer(model, arguments, train_dataset=[{"x": x} for x in torch.randn(16, 4)]).train()
"""
    write({"train.py": BUILD + train, "nets.py": NETS, **SETTINGS})
    assert_repaired(observe(command="apply"), tmp_path)
    assert not (tmp_path / "out").exists()


def test_hydra(write, observe, tmp_path):
    train = """
        import hydra, torch
        from hydra.utils import instantiate
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(cfg):
            model = instantiate(cfg.model)
            optimizer = instantiate(cfg.optimizer, params=model.parameters())
            for _ in range(cfg.steps):
                optimizer.zero_grad()
                model(torch.randn(4, 4))["loss"].backward()
                optimizer.step()
        main()
        """
    config = """
        steps: 2
        model: {_target_: nets.Carrying, width: 4}
        optimizer: {_target_: torch.optim.SGD, lr: 0.1}
        """
    write({"train.py": train, "nets.py": NETS, "config.yaml": config})
    assert_repaired(observe(command="apply", words=["train.py", "steps=6"]), tmp_path)


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    where = ["--master-addr", "127.0.0.1", "--master-port", port]
    return ["-m", "torch.distributed.run", "--nproc-per-node", "2", *where, "train.py"]


def test_torchrun(write, observe, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    train = """\
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(4, 4, 4):
    optimizer.zero_grad()
    model(x)["loss"].backward()
    optimizer.step()
torch.distributed.destroy_process_group()
"""
    write({"train.py": BUILD + train, "nets.py": NETS, **SETTINGS})
    assert_repaired(observe(command="apply", words=torchrun()), tmp_path)


def test_replicas_that_drift_apart_are_broken(write, gradfix, commit, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    train = (
        NETWORKS
        + """\
torch.distributed.init_process_group("gloo")
G = nn.parallel.DistributedDataParallel(G)
for _ in range(2):
    opt_g.zero_grad()
    out = G(z)
    out.sum().backward()
    out.square().sum().backward()
    opt_g.step()
torch.distributed.destroy_process_group()
"""
    )
    write({"train.py": train})
    commit()
    write({"train.py": train.replace("backward()", "backward(retain_graph=True)", 1)})
    done = gradfix("verify", "--against", "HEAD", "--", sys.executable, *torchrun())
    assert (done.status, done.out[:32]) == (1, "broken: The replicas drift apart")


def test_compiled_code_keeps_its_one_graph(write, observe, warm):
    train = (
        NETWORKS
        + """\
def loss_of(x):
    hidden = G(x)
    hidden += x.shape[0]
    return D(hidden).sum()
compiled = torch.compile(loss_of, backend="eager", fullgraph=True)
compiled(z).backward()
opt_g.step()
opt_d.step()
"""
    )
    write({"train.py": train})
    assert "finished after 2 steps" in observe().err

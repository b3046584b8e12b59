"""Training that is wired through names, settings and stored functions is still followed."""

import pytest

import gradfix

NETWORK = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layer = nn.Linear(4, width)

    def forward(self, x):
        return self.layer(x).tanh()
"""
LOOP = """
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(5, 2, 4):
    optimizer.zero_grad()
    loss = net(x).mean()
    loss.backward()
    {second}
    optimizer.step()
"""
MAKERS = {
    "argbind": "import argbind, nets\nnet = argbind.bind(nets.Net)()",
    "gin": "import gin, nets\nnet = gin.external_configurable(nets.Net)()",
    "a module's dict": "import nets\nnet = nets.__dict__['Net']()",
    "getattr": "import nets\nnet = getattr(nets, 'Net')()",
    "globals": "from nets import Net\nnet = globals()['Net']()",
    "a registry": "from nets import Net\nKINDS = {'a': Net}\nnet = KINDS['a']()",
    "importlib": "import importlib\nnet = importlib.import_module('nets').Net()",
}
CLOSURE = """\
import torch
from nets import Net

class Model:
    def compile(self):
        self.net = Net()
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.1)

        def train_step(x):
            loss = self.net(x).mean()
            loss.backward()
            {second}
            self.optimizer.step()
            self.optimizer.zero_grad()

        self.train_step = train_step

    def fit(self, batches):
        for x in batches:
            self.train_step(x)

model = Model()
model.compile()
model.fit(torch.randn(5, 2, 4))
"""
PROGRAMS = {name: f"import torch\n{maker}{LOOP}" for name, maker in MAKERS.items()}
PROGRAMS["a stored closure"] = CLOSURE


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "nets.py").write_text(NETWORK)

    def run(source):
        (tmp_path / "train.py").write_text(source)
        return gradfix.check_paths()

    return run


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_sound_loop_is_followed(check, name):
    result = check(PROGRAMS[name].replace("{second}", ""))
    assert (result.findings, [entry.status for entry in result.coverage]) == ((), ["followed"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_second_pass_is_found(check, name):
    (finding,) = check(PROGRAMS[name].replace("{second}", "loss.backward()")).findings
    assert finding.rule == "shared-graph"


def test_a_script_that_executes_its_settings_may_have_any(check):
    source = "extra = False\n{}" + PROGRAMS["getattr"].replace(
        "{second}", "if extra: loss.backward()"
    )
    assert check(source.replace("{}", "")).findings == ()
    (finding,) = check(source.replace("{}", "exec(open('settings.py').read())\n")).findings
    assert finding.rule == "shared-graph"


def test_a_row_of_passes_is_one_finding(check):
    source = PROGRAMS["getattr"].replace("{second}", "\n    ".join(["loss.backward()"] * 4))
    result = check(source)
    assert [finding.rule for finding in result.findings] == ["shared-graph"]
    assert result.changes[0].after.count(b"retain_graph=True") == 4

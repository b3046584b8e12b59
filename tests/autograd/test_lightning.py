"""The model of `Trainer.fit` calls the hooks in the order in which Lightning does."""

import logging

import pytest
from rules.programs import error_of

import gradfix
from gradfix._engine import analysis

SHARED = {
    "setup": "stage",
    "on_fit_start": "",
    "on_train_start": "",
    "on_train_epoch_start": "",
    "on_train_batch_start": "batch, index",
    "on_before_zero_grad": "optimizer",
    "on_before_backward": "loss",
    "on_after_backward": "",
    "on_before_optimizer_step": "optimizer",
    "on_train_batch_end": "outputs, batch, index",
    "on_train_epoch_end": "",
    "on_train_end": "",
    "on_fit_end": "",
}
STEPS = {
    "automatic": "return loss",
    "manual": "self.manual_backward(loss); self.optimizers().step(); self.zero_grad()",
}
PROGRAM = """
import lightning
import torch

class Watcher(lightning.Callback):
{watcher}
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
        self.automatic_optimization = {is_automatic}

    def configure_optimizers(self):
        print("Model.configure_optimizers")
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch, index):
        print("Model.training_step")
        loss = self.layer(batch).sum()
        {step}
{model}
quiet = dict(enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
trainer = lightning.Trainer(
    accelerator="cpu", max_epochs=1, logger=False, callbacks=[Watcher()], **quiet
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(1, 2)))
"""


def hooks(owner, first):
    return "".join(
        f"    def {name}({first}, {rest}): print('{owner}.{name}')\n"
        for name, rest in SHARED.items()
    )


@pytest.mark.parametrize("mode", STEPS)
def test_the_order_of_hooks(mode, capsys, monkeypatch, tmp_path):
    source = PROGRAM.format(
        watcher=hooks("Watcher", "self, trainer, module"),
        model=hooks("Model", "self"),
        is_automatic=mode == "automatic",
        step=STEPS[mode],
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root.manager, "disable", logging.INFO)
    assert error_of(source) is None
    real = capsys.readouterr().out.split()

    runs, trace_entry = [], analysis.trace_entry
    monkeypatch.setattr(
        analysis, "trace_entry", lambda *a: runs.append(trace_entry(*a)) or runs[-1]
    )
    gradfix.check_source(source)
    printing = (t for t in runs[0][0].log if getattr(t.receiver, "name", "") == "builtins.print")
    assert list(dict.fromkeys(term.args[0].value for term in printing)) == real

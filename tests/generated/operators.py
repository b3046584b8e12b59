"""Those of the probed operators and layers that turn a 4 by 3 tensor into another."""

import functools
import json
import warnings
from importlib.resources import files

import torch

_CALLS = ("{name}(@)", "{name}(@, 1)", "{name}(@, @ * 0.5)", "{name}(@, 0.5)")
_RESULTS = ("{}", "{}[0]", "{}[1]")
_CONSTRUCTORS = ("()", "(3)", "(3, 3)", "(1, 3)", "(3, bias=False)", "(inplace=True)")


def _probed(section: str) -> list[str]:
    data = json.loads(files("gradfix._torch").joinpath("probed.json").read_bytes())
    return sorted(name for names, _ in data[section] for name in names.split())


def _result(code: str, *, is_seeded: bool = False) -> torch.Tensor | None:
    """None unless it has the right shape, is finite and repeatable, and can go backward."""
    results = []
    for seed in (0, 0 if is_seeded else 1):
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.manual_seed(seed)
            given = torch.linspace(-2, 2, 12).reshape(4, 3).requires_grad_()
            try:
                result = eval(code, {"torch": torch, "given": given * 1})
                if result.requires_grad:
                    result.sum().backward()
            except Exception:
                return None
        is_sound = torch.is_tensor(result) and result.shape == (4, 3)
        if not is_sound or result.layout != torch.strided or result.is_complex():
            return None
        if not result.isfinite().all() or (given.grad is not None and given.grad.isnan().any()):
            return None
        results.append(result)
    return results[0] if results[0].equal(results[1]) else None


@functools.cache
def operators() -> list[str]:
    """As code in which `@` stands for the input."""
    found = []
    for name in _probed("operators"):
        if "empty" in name or "__" in name:
            continue
        for call in _CALLS:
            spelled = call.format(name=name)
            if name.startswith("torch.Tensor."):
                rest = call.partition("(@")[2].removeprefix(", ")
                spelled = f"@.{name.rpartition('.')[2]}({rest}"
            for form in (picked.format(spelled) for picked in _RESULTS):
                if (result := _result(form.replace("@", "given"))) is not None:
                    found.append(form if result.dtype == torch.float32 else f"{form}.float()")
    return found


@functools.cache
def layers() -> list[str]:
    made = (name + arguments for name in _probed("layers") for arguments in _CONSTRUCTORS)
    # A random layer would draw other numbers once a statement has moved.
    plain = (code for code in made if "Dropout" not in code and "RReLU" not in code)
    return [code for code in plain if _result(f"{code}(given)", is_seeded=True) is not None]

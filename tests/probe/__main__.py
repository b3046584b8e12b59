"""Measures the installed torch, and prints what `src/gradfix/_torch/probed.json` must hold.

PYTHONPATH=tests python -m probe > src/gradfix/_torch/probed.json
"""

import json
import warnings
from collections import defaultdict

import torch


def _grouped(facts):
    """Names with the same facts share a line."""
    names = defaultdict(list)
    for name, fact in facts.items():
        names[json.dumps(fact)].append(name)
    return [[" ".join(alike), json.loads(fact)] for fact, alike in names.items()]


def _integer_types():
    def is_integer(value):
        kind = value if isinstance(value, torch.dtype) else getattr(value, "dtype", None)
        return isinstance(kind, torch.dtype) and not (kind.is_floating_point or kind.is_complex)

    named = ((n, v) for n, v in vars(torch).items() if not n.endswith("Storage"))
    return sorted(name for name, value in named if is_integer(value))


def _bases():
    classes = {n: c for n, c in sorted(vars(torch.nn).items()) if isinstance(c, type)}
    layers = {n: c for n, c in classes.items() if issubclass(c, torch.nn.Module)}
    return {name: [base.__name__ for base in cls.__mro__[1:-1]] for name, cls in layers.items()}


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # its kernels save other things on other processors
    from probe.distributions import probe_distributions
    from probe.layers import probe_layers
    from probe.operators import probe_operators

    sections = {
        "torch": [torch.__version__.partition("+")[0]],
        "operators": _grouped(probe_operators()),
        "layers": _grouped(probe_layers()),
        "distributions": _grouped(probe_distributions()),
        "bases": _grouped(_bases()),
        "integer_types": [" ".join(_integer_types())],
    }
    bodies = {name: ",\n".join(map(json.dumps, rows)) for name, rows in sections.items()}
    print("{" + ",\n".join(f'"{name}": [\n{body}\n]' for name, body in bodies.items()) + "}")


if __name__ == "__main__":
    main()

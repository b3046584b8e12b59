"""Being observed changes nothing about a program."""

import os
import sys

import pytest

from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Version

PROGRAMS = {
    "a target with effects": """
        class Counter:
            reads, items, at = 0, [0], 0
            @property
            def table(self):
                self.reads += 1
                return {}
            def advance(self):
                self.at += 1
                return 1
        c = Counter()
        c.items[c.at] += c.advance()
        c.table["a"] = 1
        assert (c.items, c.reads) == ([1], 1)
        """,
    "a lazy mapping": """
        from collections.abc import Mapping
        class Lazy(Mapping):
            reads = []
            __len__, __iter__ = lambda s: 3, lambda s: iter("abc")
            def __getitem__(self, key):
                self.reads.append(key)
        assert Lazy().reads == []
        """,
    "values that resist": """
        import math
        class Meta(type):
            def __getattr__(cls, name):
                raise KeyError(name)
        class Odd(metaclass=Meta):
            x = 1
        assert math.factorial(2000) and Odd().x
        """,
    "a long formula": "assert " + " + ".join(["abs(1)"] * 600) + " == 600",
    "syntax": """
        import dataclasses, enum, pickle
        class Colour(enum.Enum):
            RED = enum.auto()
        @dataclasses.dataclass(slots=True)
        class Point:
            __x: int = 1
            def grow(self):
                self.__x += 1
                return self.__x
        match Colour.RED:
            case Colour.RED if (n := pickle.loads(pickle.dumps(Point())).grow()):
                assert f"{n!r:>{n}}" == " 2"
        """,
    "a subclass of Tensor": """
        import torch
        calls = []
        class Logged(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                calls.append((args[0], args[0]))
                return super().__torch_function__(function, types, args, kwargs)
        torch.ones(2).as_subclass(Logged).exp().sum()
        assert len(calls) == 2
        """,
    "transforms": """
        import torch
        def f(x):
            y = x.sin()
            y += 1
            return y.sum()
        torch.vmap(torch.func.grad(f))(torch.ones(2, 2))
        torch.fx.symbolic_trace(f)
        torch.jit.script(f)(torch.ones(2, requires_grad=True)).backward()
        with torch.inference_mode():
            f(torch.ones(2))
        table = torch.nn.Embedding(3, 2, sparse=True)
        optimizer = torch.optim.SGD(table.parameters(), lr=0.1)
        table(torch.tensor([1])).sum().backward()
        optimizer.step()
        """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_runs_as_it_would(name, write, tmp_path):
    write({"train.py": PROGRAMS[name]})
    program = Program([sys.executable, "train.py"], tmp_path, 5, 60, dict(os.environ))
    run = program.run(Version(), [tmp_path / "train.py"], digests=False)
    assert (run.failure, run.trouble) == (None, None)
    assert any(record["event"] == "loaded" for record in run.sightings)

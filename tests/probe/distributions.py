"""Probes which members of a distribution give a tensor with no graph."""

import inspect
from contextlib import suppress

import torch
from torch import distributions

_MEMBERS = ("sample", "rsample", "entropy", "mean", "mode", "stddev", "variance")


def _example(cls):
    accepted = inspect.signature(cls).parameters
    limits = cls.arg_constraints if isinstance(cls.arg_constraints, dict) else {}
    alternatives = ("logits", "covariance_matrix", "precision_matrix")
    given = {
        name: distributions.transform_to(limit)(torch.rand(3, 3, requires_grad=True) + 2)
        for name, limit in limits.items()
        if name in accepted and name not in alternatives and not limit.is_discrete
    }
    return cls(**given)


def _has_graph(example, member):
    value = getattr(example, member)
    return (value() if callable(value) else value).requires_grad


def probe_distributions():
    found = {}
    for name in sorted(distributions.__all__):
        cls = getattr(distributions, name)
        if isinstance(cls, type) and issubclass(cls, distributions.Distribution):
            torch.manual_seed(0)
            for member in _MEMBERS:
                with suppress(Exception):  # it needs more than parameters, or lacks this member
                    if not _has_graph(_example(cls), member):
                        found.setdefault(name, []).append(member)
    return found

"""Boils a tensor down to a few numbers, without touching the program's random state."""

from __future__ import annotations

import ctypes
import math
import zlib
from collections.abc import Iterator
from typing import Any

_CHUNK = 1 << 18  # elements copied at a time, so that a large model needs no second copy
_ROW = 1 << 9
_PROJECTIONS = 4


class Digester:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._generator = torch.Generator()
        self._columns = self._noise(0, _ROW)

    def digest(self, tensor: Any) -> dict[str, object] | None:
        """The checksum tells whether two tensors are equal; the sketch, how far apart they are."""
        if tensor is None:
            return None
        checksum, square, sketch = 0, 0.0, self._columns.new_zeros(_PROJECTIONS)
        for index, chunk in enumerate(self._chunks(tensor)):
            checksum = _checksum(chunk, checksum)
            rows = self._columns.new_zeros(math.ceil(len(chunk) / _ROW), _ROW)
            rows.view(-1)[: len(chunk)] = chunk
            square += float(rows.view(-1).dot(rows.view(-1)))
            sketch += (rows.mm(self._columns) * self._noise(index + 1, len(rows))).sum(0)
        return {"checksum": checksum, "norm": math.sqrt(square), "sketch": sketch.tolist()}

    def checksum(self, tensor: Any) -> int:
        checksum = 0
        for chunk in self._chunks(tensor):
            checksum = _checksum(chunk, checksum)
        return checksum

    def _noise(self, seed: int, rows: int) -> Any:
        torch, generator = self._torch, self._generator.manual_seed(seed)
        return torch.randn(
            rows, _PROJECTIONS, generator=generator, dtype=torch.float64, device="cpu"
        )

    def _chunks(self, tensor: Any) -> Iterator[Any]:
        tensor = tensor.detach()
        if hasattr(tensor, "to_local"):  # this process's shard of a distributed tensor
            tensor = tensor.to_local()
        parts = [tensor]
        if tensor.layout != self._torch.strided:
            tensor = (tensor if tensor.is_sparse else tensor.to_sparse()).coalesce()
            parts = [tensor.values(), tensor.indices()]
        for part in parts:
            flat = part.reshape(-1)
            for start in range(0, len(flat), _CHUNK):
                chunk = flat[start : start + _CHUNK].to("cpu", copy=True).contiguous()
                yield self._torch.view_as_real(chunk).view(-1) if chunk.is_complex() else chunk


def _checksum(chunk: Any, checksum: int) -> int:
    size = chunk.numel() * chunk.element_size()
    return zlib.crc32(ctypes.string_at(chunk.data_ptr(), size), checksum)

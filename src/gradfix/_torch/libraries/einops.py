"""einops."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import COMPUTES, FUNCTION, MAY_VIEW, Does, Library, Model

LIBRARY: Library = {
    "rearrange|repeat": MAY_VIEW,
    "reduce|einsum": COMPUTES,
    r"layers\.torch\.Rearrange": Model(Does.READS, call=MAY_VIEW),
    r"layers\.torch\.Reduce": FUNCTION,
}

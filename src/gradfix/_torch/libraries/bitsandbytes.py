"""The optimizers of bitsandbytes, whose kernels write to the weights behind autograd's back."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import SILENT_OPTIMIZER, Library

LIBRARY: Library = {
    r"optim\.(Paged)?(AdamW?|AdEMAMix|Adagrad|LAMB|LARS|Lion|RMSprop|SGD)(8bit|32bit)?": (
        SILENT_OPTIMIZER
    ),
}

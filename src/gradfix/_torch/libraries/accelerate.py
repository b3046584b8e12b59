"""Accelerate's helpers. The `Accelerator` itself is in `launchers.py` and `launching.py`."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import READER, READS, Does, Library, Model

LIBRARY: Library = {
    r"logging\.get_logger|tracking\.\w+Tracker": READER,
    r"(utils\.)?(\w+\.)?(\w+Kwargs|\w+Config|\w+Configuration|\w+Plugin)": READS,
    r"(state\.)?(Partial|Accelerator)State": READS,
    r"utils\.(\w+\.)?(set_seed|patch_environment|wait_for_everyone|is_\w+_available)": READS,
    r"utils\.(\w+\.)?extract_model_from_parallel": Model(Does.WRAPS),
}

"""Hugging Face's peft. An adapted network counts as the network itself, with trainable weights."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import READS, Does, Library, Model
from gradfix._torch.spellings import words

LIBRARY: Library = {
    r"(\w+\.)*\w+Config": Model(Does.READS, unless=words("inference_mode")),
    r"(\w+\.)*get_peft_model": Model(Does.ADAPTS),
    r"PeftModel\w*\.from_pretrained": Model(Does.FREEZES, unless=words("is_trainable")),
    r"(\w+\.)*prepare_model_for_kbit_training": Model(Does.FREEZES),
    r"(\w+\.)*get_peft_model_state_dict": READS,
}

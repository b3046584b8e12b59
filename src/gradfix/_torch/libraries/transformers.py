"""Hugging Face's transformers. Its `Trainer` is in `trainer.py`."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import (
    OPTIMIZER,
    READER,
    READS,
    SOME,
    TENSOR,
    Does,
    Library,
    Model,
    each,
)
from gradfix._torch.spellings import words

_RUN = Model(
    Does.RUNS,
    fields={
        "loss": Model(Does.GIVES_LOSS),
        **each("0 logits start_logits end_logits last_hidden_state pooler_output", TENSOR),
    },
    other_fields=SOME,
    # A cache is filled in place, so it carries one call's graph into the next.
    unless=words("past_key_values cache_params"),
)
_NETWORK = Model(
    Does.MAKES_NETWORK,
    call=_RUN,
    methods={
        **each(
            "generate save_pretrained push_to_hub num_parameters get_memory_footprint tie_weights "
            "resize_token_embeddings gradient_checkpointing_disable "
            "print_trainable_parameters get_nb_trainable_parameters",
            READS,
        ),
        "gradient_checkpointing_enable": Model(Does.CHECKPOINTS),
        # After either, even a frozen network's outputs have a graph.
        **each("add_adapter enable_input_require_grads", Model(Does.ADAPTS)),
    },
    fields=each("config generation_config name_or_path peft_config", READS),
    unless=words("trust_remote_code"),
)
_LOADED = r"(\.(from_pretrained|_?from_config))?"

LIBRARY: Library = {
    r"(\w+\.)*(Default)?DataCollator\w*": READS,
    r"(\w+\.)*\w+(Tokenizer|TokenizerFast|FeatureExtractor)" + _LOADED: READER,
    r"(\w+\.)*(\w+Config|\w*TrainingArguments)(\.\w+)?": READS,
    r"(\w+\.)*(AutoModel\w*|\w+(Model|ModelWithProjection|For(?!Rope)[A-Z]\w+))"
    + _LOADED: _NETWORK,
    r"(optimization\.)?(get_scheduler|get_\w+_schedule\w*)": READER,
    r"(optimization\.)?(AdamW|Adafactor)": OPTIMIZER,
    r"(trainer_utils\.)?(set_seed|get_last_checkpoint)|HfArgumentParser": READS,
    r"(utils\.)?logging\.\w+": READER,
    r"utils\.(versions\.)?(check_min_version|require_version|is_\w+_available)": READS,
    r"trainer_pt_utils\.get_parameter_names": READS,
}

"""timm. Its networks run as torchvision's do: see `spellings.is_pretrained_factory`."""

from __future__ import annotations

from gradfix._torch.libraries.vocabulary import (
    FUNCTION,
    MAY_VIEW,
    READER,
    READS,
    SILENT_OPTIMIZER,
    Does,
    Library,
    Model,
    each,
)

_NETWORK = Model(
    Does.MAKES_NETWORK,
    methods={"set_grad_checkpointing": Model(Does.CHECKPOINTS), "no_weight_decay": READS},
    fields=each(
        "pretrained_cfg default_cfg num_features num_classes embed_dim feature_info", READS
    ),
)

LIBRARY: Library = {
    r"(models\.)?create_model": _NETWORK,
    r"loss\.(\w+\.)?\w+(CrossEntropy|MultiLabel|SingleLabel)": FUNCTION,
    r"(models\.)?layers\.(\w+\.)?DropPath": Model(Does.READS, call=MAY_VIEW),
    r"(models\.)?layers\.(\w+\.)?(trunc_normal_|to_2tuple)": READS,
    r"data\.(\w+\.)?(resolve_data_config|resolve_model_data_config|create_dataset)": READS,
    r"scheduler\.(\w+\.)?\w+Scheduler": READER,
    r"scheduler\.(\w+\.)?create_scheduler(_v2)?": Model(Does.READS, fields={"0": READER}),
    # Some of those that it may choose write through `.data`.
    r"optim\.(\w+\.)?create_optimizer(_v2)?": SILENT_OPTIMIZER,
    r"utils\.(\w+\.)?(accuracy|random_seed)": READS,
    r"utils\.(\w+\.)?ModelEma(V2|V3)?": Model(Does.HOLDS, methods={"update": READS}),
}

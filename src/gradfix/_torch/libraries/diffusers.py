"""Hugging Face's diffusers."""

from __future__ import annotations

from dataclasses import replace

from gradfix._torch.libraries.vocabulary import (
    COMPUTES,
    MAY_VIEW,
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

_GAUSSIAN = Model(
    Does.GIVES_OBJECT,
    methods=each("sample mode kl", COMPUTES),
    fields=each("mean logvar std var", TENSOR),
)
_SAMPLE = each("0 sample", TENSOR)
_METHODS = {
    **each(
        "save_pretrained save_config register_to_config num_parameters "
        "enable_xformers_memory_efficient_attention disable_gradient_checkpointing "
        "enable_npu_flash_attention enable_slicing enable_tiling",
        READS,
    ),
    "enable_gradient_checkpointing": Model(Does.CHECKPOINTS),
    "add_adapter": Model(Does.ADAPTS),
}
_FIELDS = each("config peft_config", READS)
_RUN = Model(Does.RUNS, fields=_SAMPLE, other_fields=SOME)
_DECODE = Model(Does.RUNS_PART, fields=_SAMPLE, other_fields=SOME)


def _network(call: Model) -> Model:
    remote = words("trust_remote_code")
    return Model(Does.MAKES_NETWORK, call=call, methods=_METHODS, fields=_FIELDS, unless=remote)


def _autoencoder(call: Model | None, encoded: dict[str, Model]) -> Model:
    encode = Model(Does.RUNS_PART, fields=encoded)
    methods = {**_METHODS, "encode": encode, "decode": _DECODE}
    return Model(Does.MAKES_NETWORK, call=call, methods=methods, fields=_FIELDS)


_GUIDE = _network(Model(Does.RUNS, other_fields=SOME))  # it gives lists of features
# `step` is left out: the multistep schedulers keep the outputs that they are given.
_NOISE_SCHEDULER = Model(
    Does.READS,
    methods={**each("add_noise get_velocity scale_noise", COMPUTES), "scale_model_input": MAY_VIEW},
)
# Every `__call__` runs under `no_grad`.
_PIPELINE = Model(
    Does.HOLDS,
    call=READS,
    methods=each(
        "set_progress_bar_config save_pretrained enable_xformers_memory_efficient_attention "
        "enable_attention_slicing enable_vae_slicing",
        READS,
    ),
    unless=words("custom_pipeline trust_remote_code"),
)
_LOADED = r"(\.(from_pretrained|from_config|from_single_file))?"

LIBRARY: Library = {
    # It writes to weights only through `.data`.
    r"(training_utils\.)?EMAModel(\.from_pretrained)?": READER,
    r"(\w+\.)*\w*AutoencoderKL\w*" + _LOADED: _autoencoder(_RUN, each("0 latent_dist", _GAUSSIAN)),
    r"(\w+\.)*VQModel" + _LOADED: _autoencoder(_RUN, each("0 latents", TENSOR)),
    r"(\w+\.)*AutoencoderDC" + _LOADED: _autoencoder(_RUN, each("0 latent", TENSOR)),
    # Its `forward` rounds the latents to bytes, which cuts the encoder off.
    r"(\w+\.)*AutoencoderTiny" + _LOADED: _autoencoder(None, each("0 latents", TENSOR)),
    r"(\w+\.)*(\w*ControlNet\w*Model|T2IAdapter)" + _LOADED: _GUIDE,
    # Others, such as Z-Image's, share layers with the network that they are made from.
    r"(\w+\.)*(SD3|Flux|QwenImage)?ControlNetModel\.from_(unet|transformer)": replace(
        _GUIDE, copies=True
    ),
    r"(\w+\.)*(UNet\w+Model|\w+UNet)" + _LOADED: _network(_RUN),
    # Some of the transformers give a list of samples.
    r"(\w+\.)*\w+Model" + _LOADED: _network(
        Model(Does.RUNS, fields=each("0 sample", Model(Does.GIVES_OBJECT)), other_fields=SOME)
    ),
    r"(\w+\.)*\w+\.load_config": READS,
    r"(\w+\.)*\w+Scheduler" + _LOADED: _NOISE_SCHEDULER,
    r"(\w+\.)*(?!\w*Modular)\w+Pipeline(For\w+)?" + _LOADED: _PIPELINE,
    r"(optimization\.)?(get_scheduler|get_\w+_schedule\w*)": READER,
    r"training_utils\.(compute_snr|compute_density_for_timestep_sampling|cast_training_params"
    r"|free_memory|set_seed)": READS,
    r"training_utils\.compute_loss_weighting_for_sd3": Model(Does.MAY_COMPUTE),
    r"training_utils\.compute_dream_and_update_latents": Model(Does.MAY_COMPUTE),
    r"(utils\.)?logging\.\w+": READER,
    r"utils\.(\w+\.)?(check_min_version|is_\w+_available|is_compiled_module|is_torch_version"
    r"|randn_tensor|make_image_grid|load_image|convert_\w*state_dict_to_\w+)": READS,
}

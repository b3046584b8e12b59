"""The models of libraries, against the packages themselves, with tiny random networks."""

import logging
import re
from pathlib import Path

import pytest
import torch
from rules.programs import error_of, program

import gradfix
from gradfix._torch.libraries import catalog
from gradfix._torch.libraries.vocabulary import Does

SIZES = "hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4"
BERT = f"import transformers as T; config = T.BertConfig({SIZES}, vocab_size=9); "
GPT = (
    "import transformers as T; ids = torch.ones(2, 4).long(); net = T.AutoModelForCausalLM."
    f"from_config(T.LlamaConfig({SIZES}, vocab_size=9))"
)
CLIP = (
    f"import transformers as T; sizes = dict({SIZES}); net = T.CLIPModel(T.CLIPConfig("
    "text_config=sizes, vision_config=dict(image_size=2, patch_size=1, num_channels=4, **sizes)))"
)
BLOCKS = "in_channels=4, out_channels=4, block_out_channels=[4], norm_num_groups=1"
UNET = (
    f"import diffusers; net = diffusers.UNet2DModel({BLOCKS}, attention_head_dim=4, "
    "down_block_types=['DownBlock2D'], up_block_types=['UpBlock2D'])"
)
ADAPTABLE = (
    f"import diffusers; net = diffusers.UNet2DConditionModel({BLOCKS}, attention_head_dim=4, "
    "down_block_types=['DownBlock2D'], up_block_types=['UpBlock2D'], cross_attention_dim=4)"
)
VAE = f"import diffusers; net = diffusers.AutoencoderKL({BLOCKS})"
VQ = f"import diffusers; net = diffusers.VQModel({BLOCKS})"
LORA = "; import peft; lora = peft.LoraConfig(target_modules='.*(to_q|q_proj)')"
TEXT, IMAGE = "inputs_embeds=h.view(2, 4, 4)", "h.view(2, 4, 2, 2)"

# How `net` is made, and a tensor that it computes from `h`.
NETWORKS = {
    "loss": (GPT, f"net({TEXT}, labels=ids).loss"),
    "loss by key": (GPT, f"net({TEXT}, labels=ids)['loss']"),
    "logits": (GPT, f"net({TEXT}).logits"),
    "first output": (GPT, f"net({TEXT}, return_dict=False)[0]"),
    "encoder": (BERT + "net = T.BertModel(config)", f"net({TEXT}).last_hidden_state"),
    "pooled": (BERT + "net = T.AutoModel.from_config(config)", f"net({TEXT}).pooler_output"),
    "spans": (BERT + "net = T.BertForQuestionAnswering(config)", f"net({TEXT}).end_logits"),
    "copied": (GPT + "; import copy; net = copy.deepcopy(net)", f"net({TEXT}).logits"),
    "peft": (GPT + LORA + "; net = peft.get_peft_model(net, lora)", f"net({TEXT}).logits"),
    "unet": (UNET, f"net({IMAGE}, 1).sample"),
    "adapter": (
        ADAPTABLE + LORA + "; net.requires_grad_(False); net.add_adapter(lora)",
        f"net({IMAGE}, 1, z.view(2, 4, 4), return_dict=False)[0]",
    ),
    "latents": (VAE, f"net.encode({IMAGE}).latent_dist.sample()"),
    "divergence": (VAE, f"net.encode({IMAGE}).latent_dist.kl()"),
    "decoded": (VAE, f"net.decode({IMAGE} * net.config.scaling_factor).sample"),
    "quantized": (VQ, f"net({IMAGE}).sample"),
}
LOOP = """
    {setup}
    opt = torch.optim.SGD([p for p in net.parameters() if p.requires_grad], lr=0.1)
    for x in batches[:2]:
        h = {given}
        loss = {output}.pow(2).mean()
        opt.zero_grad()
        {passes}
        opt.step()
    """
SOUND = {"given": "x", "passes": "loss.backward()"}
FAULTS = {
    "twice": {"passes": "loss.backward(); loss.backward()"},
    "early step": {"passes": "loss.backward(retain_graph=True); opt.step(); loss.backward()"},
    "shared input": {"given": "G(x)", "passes": "h.sum().backward(); loss.backward()"},
}


@pytest.fixture(autouse=True)
def quiet_and_offline(monkeypatch, tmp_path):
    from accelerate.state import AcceleratorState

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(logging.root.manager, "disable", logging.WARNING)
    monkeypatch.chdir(tmp_path)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def loop(setup, output, **changes):
    return program(LOOP.format(setup=setup, output=output, **SOUND | changes))


def certain_crashes(source):
    return [f for f in gradfix.check_source(source).findings if f.raises and not f.assumptions]


def statuses(result):
    return {site.status for site in result.coverage}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_sound_loop_is_followed(name):
    source = loop(*NETWORKS[name])
    assert error_of(source) is None
    result = gradfix.check_source(source)
    assert (list(result.findings), statuses(result)) == ([], {"followed"})


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_crash_is_found_without_a_guess(name, fault):
    source = loop(*NETWORKS[name], **FAULTS[fault])
    assert re.search("second time|inplace operation", error_of(source))
    assert certain_crashes(source)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_needless_flag_is_dropped_safely(name):
    source = loop(*NETWORKS[name], passes="loss.backward(retain_graph=True)")
    (finding,) = gradfix.check_source(source).findings
    assert (finding.code, finding.included) == ("GF104", True)


SHARING = """
    {setup}
    for x in batches[:2]:
        h = G(x)
        value = {value}
        opt_g.zero_grad()
        h.pow(2).sum().backward()
        opt_d.zero_grad()
        (D(x).sum() + value.float().sum()).backward()
        opt_d.step()
    """
NOISE = "import diffusers; t = torch.ones(8).long(); s = diffusers.DDPMScheduler()"
METRIC = "import torchmetrics as M; y = torch.ones(8).long(); metric = M."
UTILS = "from diffusers import training_utils as U; "
# Whether the value leads back to `h`.
PASSING = {
    "frozen network": (GPT + "; net.requires_grad_(False)", f"net({TEXT}).logits"),
    "frozen encoder": (VAE + ".requires_grad_(False)", f"net.encode({IMAGE}).latent_dist.mode()"),
    "add_noise": (NOISE, "s.add_noise(h, x, t)"),
    "get_velocity": (NOISE, "s.get_velocity(x, h, t)"),
    "scale_model_input": (NOISE, "s.scale_model_input(h, t)"),
    "error metric": (METRIC + "MeanSquaredError()", "metric(h, x)"),
    "absolute error": (METRIC + "MeanAbsoluteError()", "metric(x, h)"),
    "mean metric": (METRIC + "MeanMetric()", "metric(h)"),
    "error function": ("import torchmetrics as M", "M.functional.mean_squared_error(h, x)"),
    "rearrange": ("import einops", "einops.rearrange(h, 'a b -> b a')"),
    "reduce": ("import einops", "einops.reduce(h, 'a b -> a', 'max')"),
    "Rearrange": ("from einops.layers.torch import Rearrange", "Rearrange('a b -> b a')(h)"),
}
CUTTING = {
    "generate": (GPT, f"net.generate({TEXT}, max_new_tokens=1)"),
    "snr": (UTILS + NOISE, "U.compute_snr(s, t)"),
    "accuracy": (METRIC + "Accuracy(task='multiclass', num_classes=4)", "metric(h, y)"),
    "F1": (METRIC + "classification.MulticlassF1Score(4)", "metric(h, y)"),
    "updated": (METRIC + "MeanSquaredError()", "(metric.update(h, x), metric.compute())[1]"),
    "computed": (METRIC + "MeanSquaredError()", "(metric(h, x), metric.compute())[1]"),
    "aggregated": (METRIC + "SumMetric()", "(metric(h), metric.compute())[1]"),
    "data set": (
        "import datasets",
        "datasets.Dataset.from_dict({'h': h}).with_format('torch')[0]['h']",
    ),
}


@pytest.mark.parametrize("name", PASSING | CUTTING)
def test_which_results_have_a_graph(name):
    setup, value = (PASSING | CUTTING)[name]
    source = program(SHARING.format(setup=setup, value=value))
    error, result = error_of(source), gradfix.check_source(source)
    assert "second time" in error if name in PASSING else error is None
    crashes = [finding for finding in result.findings if finding.raises]
    assert [finding.assumptions for finding in crashes] == [()] * (name in PASSING)
    assert name in PASSING or result.coverage[-1].status == "followed"


BESIDE = """
    {setup}
    for x in batches[:2]:
        opt_d.zero_grad()
        loss = D(x).pow(2).mean()
        {use}
        loss.backward(retain_graph=True)
        opt_d.step()
    """
EMA = UTILS + "ema = U.EMAModel(D.parameters())"
BYSTANDERS = {
    "scheduler": (
        "import transformers; s = transformers.get_linear_schedule_with_warmup(opt_d, 1, 9)",
        "s.step()",
    ),
    "scheduler of diffusers": (
        "from diffusers.optimization import get_scheduler; s = get_scheduler('constant', opt_d)",
        "s.step(); s.get_last_lr()",
    ),
    "average": (EMA, "ema.step(D.parameters())"),
    "average swapped in": (
        EMA,
        "ema.store(D.parameters()); ema.copy_to(D.parameters()); ema.restore(D.parameters())",
    ),
    "cast": (UTILS + "U.cast_training_params(D)", "pass"),
    "metric": (METRIC + "MeanMetric()", "metric.update(loss)"),
    "tensorboard": (
        "from torch.utils.tensorboard import SummaryWriter; writer = SummaryWriter('.')",
        "writer.add_scalar('loss', loss); writer.close()",
    ),
    "accelerate": (
        "import accelerate; from accelerate.logging import get_logger; logger = get_logger('a'); "
        "a = accelerate.Accelerator(cpu=True, log_with=[]); a.init_trackers('run')",
        "a.log({'loss': loss}); logger.info(loss); a.wait_for_everyone(); a.get_state_dict(D)",
    ),
}


@pytest.mark.parametrize("name", BYSTANDERS)
def test_a_bystander_neither_keeps_nor_spoils_a_graph(name):
    setup, use = BYSTANDERS[name]
    source = program(BESIDE.format(setup=setup, use=use))
    result = gradfix.check_source(source)
    assert [(finding.code, finding.included) for finding in result.findings] == [("GF104", True)]
    assert statuses(result) == {"followed"}
    assert error_of(source.replace("retain_graph=True", "")) is None


CACHED = """
    {setup}
    kept = {output}
    for x in batches[:2]:
        opt_d.zero_grad()
        (D(x).sum() * kept.sum()).backward()
        opt_d.step()
    """
FROZEN = {
    "by hand": (GPT + "; net.requires_grad_(False)", "net(ids).logits"),
    "for quantized training": (
        GPT + "; import peft; net = peft.prepare_model_for_kbit_training(net)",
        "net(ids).logits",
    ),
    "loaded adapter": (
        GPT + LORA + "; import copy; peft.get_peft_model(copy.deepcopy(net), lora)"
        ".save_pretrained('a'); net = peft.PeftModel.from_pretrained(net, 'a')",
        "net(ids).logits",
    ),
    "adapter for inference": (
        GPT
        + LORA.replace("(t", "(inference_mode=True, t", 1)
        + "; net = peft.get_peft_model(net, lora)",
        "net(ids).logits",
    ),
    "encoder alone": (
        VAE + "; net.encoder.requires_grad_(False); net.quant_conv.requires_grad_(False)",
        "net.encode(z.view(2, 4, 2, 2)).latent_dist.mean",
    ),
    "replaced forward": (
        GPT + "; net.forward = lambda ids: T.modeling_outputs.CausalLMOutput(logits=z)",
        "net(ids).logits",
    ),
    "adapter turned off": (
        ADAPTABLE
        + LORA
        + "; net.requires_grad_(False); net.add_adapter(lora); net.disable_adapters()",
        "net(z.view(2, 4, 2, 2), 1, z.view(2, 4, 4)).sample",
    ),
}


@pytest.mark.parametrize("name", FROZEN)
def test_no_certain_crash_where_a_network_has_no_graph(name):
    setup, output = FROZEN[name]
    source = program(CACHED.format(setup=setup, output=output))
    assert error_of(source) is None
    assert not certain_crashes(source)


def test_an_output_with_the_adapter_disabled_is_no_crash():
    setup = GPT + LORA + "; net = peft.get_peft_model(net, lora)"
    source = program(CACHED.format(setup=setup, output="net(ids).logits"))
    source = source.replace("kept = ", "with net.disable_adapter(): kept = ")
    assert error_of(source) is None
    assert gradfix.check_source(source).findings == ()


def test_a_total_of_a_model_s_own_losses_is_a_hoard():
    source = loop(GPT + "; total = 0", "net(ids, labels=ids).loss", passes="loss.backward()")
    source = source.replace(".pow(2).mean()", "") + "    total += loss\nprint(total)\n"
    (finding,) = gradfix.check_source(source).findings
    assert (finding.rule, finding.included) == ("graph-hoarding", True)


def test_a_loaded_network_is_trainable():
    setup = GPT + "; net.save_pretrained('a'); net = T.AutoModelForCausalLM.from_pretrained('a')"
    source = program(CACHED.format(setup=setup, output="net(ids).logits"))
    assert "second time" in error_of(source)
    assert certain_crashes(source)


def test_a_frozen_network_whose_inputs_require_gradients_gives_a_graph():
    setup = GPT + "; net.requires_grad_(False); net.enable_input_require_grads()"
    source = program(CACHED.format(setup=setup, output="net(ids).logits"))
    assert "second time" in error_of(source)
    assert certain_crashes(source)


def test_the_outputs_of_two_towers_need_not_share_a_graph():
    passes = "out.text_embeds.sum().backward(); out.image_embeds.sum().backward()"
    given = f"x; out = net(torch.ones(2, 4).long(), {IMAGE})"
    source = loop(CLIP, "h", given=given, passes=passes)
    assert error_of(source) is None
    result = gradfix.check_source(source)
    assert not any(finding.raises for finding in result.findings)
    assert "partial" in statuses(result)


def test_a_list_of_features_is_not_taken_for_a_tensor():
    source = program(f"""
        {ADAPTABLE}
        guide = diffusers.ControlNetModel.from_unet(net, conditioning_embedding_out_channels=[4])
        assert set(guide.parameters()).isdisjoint(net.parameters())
        image, hint = z.view(2, 4, 2, 2), torch.ones(2, 3, 2, 2)
        features = guide(image, 1, z.view(2, 4, 4), hint, return_dict=False)[0]
        for x in batches[:2]:
            opt_d.zero_grad()
            D(torch.cat(features).view(-1, 4)).sum().backward()
            opt_d.step()
        """)
    assert "second time" in error_of(source)
    result = gradfix.check_source(source)
    assert any(finding.raises for finding in result.findings)
    assert not any(finding.included for finding in result.findings)


def test_a_cache_carries_a_graph_into_the_next_call():
    setup = GPT + "; cache = T.DynamicCache()"
    output = f"net({TEXT}, past_key_values=cache).logits"
    assert "second time" in error_of(loop(setup, output))
    result = gradfix.check_source(loop(setup, output, passes="loss.backward(retain_graph=True)"))
    assert not any(finding.included for finding in result.findings)
    assert statuses(result) == {"partial"}


def test_a_write_to_a_saved_output_is_not_called_followed():
    source = loop(NETWORKS["pooled"][0], NETWORKS["pooled"][1] + ".mul_(2)")
    assert "inplace operation" in error_of(source)
    assert statuses(gradfix.check_source(source)) == {"partial"}


def test_a_forward_pass_in_sight_runs_the_method_each_time():
    source = program(f"""
        {VAE}
        class Wrapper(nn.Module):
            def __init__(self):
                super().__init__()
                self.vae = net
            def forward(self, h):
                return self.vae.decode({IMAGE} * 2 + 1).sample.relu().mean() * 2
        wrapper = Wrapper()
        wrapper(z)
        loss = wrapper(z)
        loss.backward()
        loss.backward()
        """)
    assert "second time" in error_of(source)
    assert certain_crashes(source)


def test_a_subclass_is_followed_through_its_loader():
    source = program("""
        import diffusers
        from diffusers.configuration_utils import ConfigMixin, register_to_config
        class Net(diffusers.ModelMixin, ConfigMixin):
            @register_to_config
            def __init__(self, width=4):
                super().__init__()
                self.layer = nn.Linear(width, width)
            def forward(self, x):
                return self.layer(x).sigmoid().mul_(2)
        Net.from_config({"width": 4})(z).sum().backward()
        """)
    assert "inplace operation" in error_of(source)
    assert [finding.code for finding in gradfix.check_source(source).findings] == ["GF204"]


@pytest.fixture
def process_group():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    yield
    torch.distributed.destroy_process_group()


FSDP = "from torch.distributed import device_mesh, fsdp; "
SHARDED = {
    "fully_shard": FSDP
    + "net = D; fsdp.fully_shard(D, mesh=device_mesh.init_device_mesh('cpu', (1,)))",
    "FSDP": FSDP + "net = fsdp.FullyShardedDataParallel(D, device_id='cpu', use_orig_params=True)",
}


@pytest.mark.usefixtures("process_group")
@pytest.mark.parametrize("name", SHARDED)
def test_a_sharded_network_crashes_when_freed_but_not_when_stale(name):
    assert statuses(gradfix.check_source(loop(SHARDED[name], "net(h)"))) == {"followed"}
    twice = loop(SHARDED[name], "net(h)", **FAULTS["twice"])
    assert "second time" in error_of(twice)
    assert certain_crashes(twice)
    passes = "later = net(z).sum(); loss.backward(); opt.step(); opt.zero_grad(); later.backward()"
    early = loop(SHARDED[name], "net(h)", passes=passes)
    assert error_of(early) is None
    (finding,) = gradfix.check_source(early).findings
    assert (finding.code, finding.raises, finding.included) == ("GF201", None, False)


TRAINER = """
    {setup}
    class MyTrainer(T.Trainer):
        def {signature}:
            {body}
    {start}
    """
LOSS = "compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None)"
STEP = "training_step(self, model, inputs, num_items_in_batch=None)"
START = (
    "trainer = MyTrainer(net, T.TrainingArguments('.', max_steps=2, use_cpu=True, report_to=[], "
    "save_strategy='no'), train_dataset=[{'input_ids': ids[0], 'labels': ids[0]}]); trainer.train()"
)
OVERRIDES = {
    "plain": (LOSS, "return model(**inputs).logits.pow(2).mean()", None),
    "through super": (LOSS, "return 2 * super().compute_loss(model, inputs)", None),
    "cut": (LOSS, "return model(**inputs).logits.detach().pow(2).mean()", "GF302"),
    "own pass too": (LOSS, "loss = model(**inputs).loss; loss.backward(); return loss", "GF203"),
    "step through super": (STEP, "return super().training_step(model, inputs)", None),
    "own step": (
        STEP,
        "loss = self.compute_loss(model, inputs); self.accelerator.backward(loss); "
        "return loss.detach()",
        None,
    ),
    "two passes": (
        STEP,
        "loss = self.compute_loss(model, inputs); loss.backward(); loss.backward(); return loss",
        "GF203",
    ),
}


@pytest.mark.parametrize("name", OVERRIDES)
def test_a_trainer_runs_what_a_subclass_overrides(name):
    signature, body, code = OVERRIDES[name]
    whole, alone = (
        program(TRAINER.format(setup=GPT, signature=signature, body=body, start=start))
        for start in (START, "")
    )
    assert bool(error_of(whole)) == bool(code)
    for source in (whole, alone):
        result = gradfix.check_source(source)
        assert [finding.code for finding in result.findings] == [code] * bool(code)
        assert result.coverage and "unreached" not in statuses(result)
    assert code or statuses(gradfix.check_source(whole)) == {"followed"}


@pytest.mark.parametrize("package", ["transformers", "diffusers"])
def test_what_is_named_like_a_network_is_one(package):
    homes = __import__(package)._class_to_module
    networks = (
        n for n in homes if (m := catalog.named(f"{package}.{n}")) and m.does is Does.MAKES_NETWORK
    )
    strays = [name for name in networks if not re.search(r"\bmodel(ing_|s$)|dummy", homes[name])]
    assert all(issubclass(getattr(__import__(package), n), torch.nn.Module) for n in strays)


def test_every_pipeline_runs_without_gradients():
    import diffusers

    for file in Path(diffusers.__file__).with_name("pipelines").rglob("pipeline_*.py"):
        for cls in re.split(r"^(?=class )", file.read_text(), flags=re.MULTILINE):
            if re.match(r"class \w+Pipeline\b", cls) and "def __call__" in cls:
                header = cls[: cls.index("def __call__")].rpartition("\n\n")[2]
                assert re.search("no_grad|inference_mode", header), file

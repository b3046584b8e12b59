"""Correct training loops. Each gives the lines of one trip over `step`, `x`, `y` and `z`."""

from generated.cast import Cast, block

PENALTY = """
def gradient_penalty(network, real, made):
    mix = (0.5 * real + 0.5 * made).requires_grad_(True)
    slope = torch.autograd.grad(network(mix).sum(), mix, create_graph=True)[0]
    return (slope ** 2).mean()
"""


def supervised(cast: Cast) -> list[str]:
    cast.network("model")
    forward = ["out = model(x)", f"loss = {cast.loss('out', 'y')}"]
    style = cast.choices.pick("plain", "accumulated", "by hand")
    if style == "by hand":
        descend = block("if p.grad is not None:", ["p -= 0.05 * p.grad"])
        update = block("with torch.no_grad():", block("for p in model.parameters():", descend))
        return [*forward, "model.zero_grad()", "loss.backward()", *update]
    cast.optimizer("opt", "model")
    if style == "accumulated":
        update = block("if (step + 1) % 2 == 0:", ["opt.step()", "opt.zero_grad()"])
        return [*forward, "loss.backward()", *update]
    return cast.update("opt", "loss", *forward)


def adversarial(cast: Cast) -> list[str]:
    choices = cast.choices
    cast.network("gen")
    cast.network("disc")
    cast.optimizer("opt_g", "gen")
    cast.optimizer("opt_d", "disc")
    make = ["fake = gen(z)"]
    judge = [
        "real_out = disc(x)",
        "fake_out = disc(fake.detach())",
        f"real_loss = {cast.loss('real_out', 'torch.ones(4, 3)')}",
        f"fake_loss = {cast.loss('fake_out', 'torch.zeros(4, 3)')}",
    ]
    style = choices.pick("summed", "separate", "label", "penalty")
    if style == "summed":
        critic = cast.update("opt_d", "d_loss", *judge, "d_loss = real_loss + fake_loss")
    elif style == "separate":
        backwards = ["real_loss.backward()", "fake_loss.backward()"]
        critic = ["disc.zero_grad()", *judge, *backwards, "opt_d.step()"]
    elif style == "label":
        critic = [
            "opt_d.zero_grad()",
            "label = torch.full((4, 3), 1.0)",
            f"real_loss = {cast.loss('disc(x)', 'label')}",
            "real_loss.backward()",
            "label.fill_(0.0)",
            f"fake_loss = {cast.loss('disc(fake.detach())', 'label')}",
            "fake_loss.backward()",
            "opt_d.step()",
        ]
    else:
        cast.define(PENALTY)
        total = "d_loss = fake_out.mean() - real_out.mean() + gradient_penalty(disc, x, {})"
        critic = cast.update("opt_d", "d_loss", *judge[:2], total.format("fake.detach()"))
    fool = ["verdict = disc(fake)", f"g_loss = {cast.loss('verdict', 'torch.ones(4, 3)')}"]
    generator = cast.update("opt_g", "g_loss", *fool)
    if choices.chance(25):
        generator = [*cast.trainable("disc", False), *generator, *cast.trainable("disc", True)]
    return choices.pick(
        [*make, *critic, *generator],
        [*make, *generator, *critic],
        [*make, *critic, *make, *generator],
        [*make, *critic, *block("if step % 2 == 0:", generator)],
        [*block("for _ in range(2):", [*make, *critic]), *make, *generator],
        [*make, *critic, *block("for _ in range(2):", [*make, *generator])],
    )


def multitask(cast: Cast) -> list[str]:
    for name in ("encoder", "head", "decoder"):
        cast.network(name)
    encode = "code = encoder(x)"
    task = ["out = head(code)", f"task_loss = {cast.loss('out', 'y')}"]
    rebuild = ["rebuilt = decoder(code)", f"recon_loss = {cast.loss('rebuilt', 'x')}"]
    style = cast.choices.pick("summed", "retained", "probe")
    if style == "probe":
        cast.optimizer("opt", "encoder", "decoder")
        cast.optimizer("opt_head", "head")
        return [
            *cast.update("opt", "recon_loss", encode, *rebuild),
            *cast.update("opt_head", "task_loss", "out = head(code.detach())", task[1]),
        ]
    cast.optimizer("opt", "encoder", "head", "decoder")
    if style == "summed":
        total = "loss = task_loss + 0.5 * recon_loss"
        return cast.update("opt", "loss", encode, *task, *rebuild, total)
    backwards = ["task_loss.backward(retain_graph=True)", "recon_loss.backward()"]
    return ["opt.zero_grad()", encode, *task, *rebuild, *backwards, "opt.step()"]


def recurrent(cast: Cast) -> list[str]:
    cast.network("cell", cast.choices.pick("nn.RNNCell(3, 3)", "nn.GRUCell(3, 3)"))
    cast.network("head")
    cast.optimizer("opt", "cell", "head")
    cast.prepare("hidden = torch.zeros(4, 3)")
    advance = ["hidden = cell(x, hidden)"]
    score = ["out = head(hidden)", f"loss = {cast.loss('out', 'y')}"]
    cut = cast.choices.pick(
        "hidden = hidden.detach()", "hidden = hidden.data", "hidden = torch.zeros(4, 3)"
    )
    style = cast.choices.pick("cut after", "cut before", "unrolled", "truncated")
    if style == "truncated":
        return [*advance, *block("if step % 3 == 2:", [*cast.update("opt", "loss", *score), cut])]
    if style == "unrolled":
        advance = block("for _ in range(2):", advance)
    update = cast.update("opt", "loss", *advance, *score)
    return [*update, cut] if style == "cut after" else [cut, *update]


def actor_critic(cast: Cast) -> list[str]:
    cast.network("actor")
    cast.network("critic")
    cast.optimizer("opt_actor", "actor")
    cast.optimizer("opt_critic", "critic")
    target = [*cast.constant("future", "critic(z)"), "target = y + 0.9 * future"]
    value = ["value = critic(x)", f"critic_loss = {cast.loss('value', 'target')}"]
    policy = cast.choices.pick(
        ["action = actor(x)", "actor_loss = -critic(action).mean()"],
        [
            "advantage = target - value",
            "log_prob = F.log_softmax(actor(x), dim=1)",
            "actor_loss = -(log_prob * advantage.detach()).mean()",
        ],
    )
    return [
        *target,
        *cast.update("opt_critic", "critic_loss", *value),
        *cast.update("opt_actor", "actor_loss", *policy),
    ]


def distillation(cast: Cast) -> list[str]:
    cast.network("teacher")
    cast.network("student")
    cast.optimizer("opt", "student")
    soft = cast.constant("soft", "teacher(x)")
    if cast.choices.chance(40):
        cast.setup += cast.trainable("teacher", False)
        soft = ["soft = teacher(x)"]
    loss = f"loss = {cast.loss('out', 'soft')} + {cast.loss('out', 'y')}"
    return [*soft, *cast.update("opt", "loss", "out = student(x)", loss)]


def moving_average(cast: Cast) -> list[str]:
    cast.network("model")
    cast.optimizer("opt", "model")
    cast.prepare("center = torch.zeros(4, 3)")
    forward = ["out = model(x)", f"loss = {cast.loss('(out - center)', 'y')}"]
    follow = cast.choices.pick("0.9 * center + 0.1 * out.detach()", "out.detach()")
    return [*cast.update("opt", "loss", *forward), f"center = {follow}"]


def physics(cast: Cast) -> list[str]:
    cast.network("model")
    cast.optimizer("opt", "model")
    return cast.update(
        "opt",
        "loss",
        "points = x.clone().requires_grad_(True)",
        "field = model(points)",
        "rate = torch.autograd.grad(field.sum(), points, create_graph=True)[0]",
        f"loss = {cast.loss('rate', 'z')} + {cast.loss('field', 'y')}",
    )


RECIPES = (
    supervised,
    *[adversarial] * 4,
    *[multitask, recurrent, actor_critic] * 2,
    distillation,
    moving_average,
    physics,
)

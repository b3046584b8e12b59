"""What a run tells by itself, where the interpreter can follow nothing."""

import pytest
from run.programs import out_of_sight

pytestmark = pytest.mark.usefixtures("warm")

CRASHES = {
    "GF203": (
        """
        fake = G(z)
        D(fake).mean().backward()
        D(fake).sum().backward()
        """,
        ["G(z)", "D(fake).mean().backward()", "D(fake).sum().backward()"],
    ),
    "GF201": (
        """
        loss = D(G(z)).sum()
        D(z).mean().backward()
        opt_d.step()
        loss.backward()
        """,
        ["D(G(z))", "opt_d.step()", "loss.backward()"],
    ),
    "GF204": (
        """
        hidden = G(z).exp()
        hidden += 1
        hidden.sum().backward()
        """,
        ["G(z).exp()", "hidden += 1", "hidden.sum().backward()"],
    ),
    "GF202": (
        """
        kept.append(G(z + sum(kept)))
        kept[-1].sum().backward()
        """,
        ["G(z + sum(kept))", "kept[-1].sum().backward()", "kept[-1].sum().backward()"],
    ),
    "GF209": ("G(z).backward()", ["G(z).backward()"]),
    "GF208": ("G(z).numpy()", ["G(z).numpy()"]),
}

SILENT = {
    "another loss's gradients": (
        "GF301",
        """
        D(G(z)).sum().backward()
        opt_g.step()
        opt_g.zero_grad()
        {line}
        D(z).mean().backward()
        opt_d.step()
        opt_d.zero_grad()
        """,
        ("pass", "opt_d.zero_grad()"),
    ),
    "never cleared": (
        "GF301",
        """
        G(z).sum().backward()
        opt_g.step()
        {line}
        """,
        ("pass", "opt_g.zero_grad(set_to_none=False)"),
    ),
    "weights with no gradient": (
        "GF302",
        """
        opt_g.zero_grad()
        hidden = G[0](z)
        G[2]({line}).sum().backward()
        opt_g.step()
        """,
        ("hidden.detach()", "hidden"),
    ),
    "graphs pile up": (
        "GF303",
        """
        opt_g.zero_grad()
        loss = G(z).sum()
        loss.backward()
        opt_g.step()
        kept.append(loss)
        {line}
        """,
        ("pass", "del kept[:-8]"),
    ),
}


def story(finding, text):
    lines = text.split("\n")
    return [lines[p["line"] - 1][p["column"] - 1 : p["end_column"] - 1] for p in finding["related"]]


@pytest.mark.parametrize("code", CRASHES)
def test_a_crash_gets_its_story(code, write, observe, monkeypatch):
    body, places = CRASHES[code]
    monkeypatch.setattr("gradfix._engine.analysis.RULES", ())  # some would guess it from names
    text = out_of_sight(body)
    write({"train.py": text})
    (finding,) = observe().findings
    assert (finding["code"], finding["fix"]) == (code, None)
    assert finding["raises"] and finding["advice"]
    assert story(finding, text) == places


@pytest.mark.parametrize("name", SILENT)
def test_a_silent_fault_is_told_and_its_sound_twin_is_not(name, write, observe):
    code, body, (faulty, sound) = SILENT[name]
    write({"train.py": out_of_sight(body.format(line=faulty), trips=14)})
    assert [finding["code"] for finding in observe().findings] == [code]
    write({"train.py": out_of_sight(body.format(line=sound), trips=14)})
    assert observe().findings == []


def test_a_shared_trunk_may_gather_two_losses(write, observe):
    body = """
        D(G(z)).sum().backward()
        opt_d.step()
        opt_d.zero_grad()
        G(z).mean().backward()
        opt_g.step()
        opt_g.zero_grad()
        """
    write({"train.py": out_of_sight(body)})
    assert observe().findings == []


def test_a_step_may_clear_and_the_losses_of_one_step_may_be_held(write, observe):
    body = """
        kept or kept.append(eval("opt_g.register_step_post_hook")(lambda o, *_: o.zero_grad()))
        for loss in [G(z).sum() for _ in range(12)]:
            loss.backward()
        opt_g.step()
        """
    write({"train.py": out_of_sight(body, trips=3)})
    assert observe().findings == []


def test_a_fault_in_an_installed_package_is_told_at_the_users_line(write, observe, tmp_path):
    package = "def twice(loss):\n    loss.backward()\n    loss.backward()\n"
    lead = "import sys; sys.path.append('site-packages'); import helper\n"
    text = lead + out_of_sight("helper.twice(G(z).sum())")
    write({"train.py": text, "site-packages/helper.py": package})
    (finding,) = observe().findings
    assert (finding["path"], finding["line"]) == ("train.py", 4)
    assert observe(command="apply").status == 1
    assert (tmp_path / "site-packages/helper.py").read_text() == package


def test_it_can_be_suppressed(write, observe):
    write({"train.py": out_of_sight("G(z).backward()  # gradfix: ignore")})
    assert observe().findings == []


def test_a_weight_that_another_optimizer_trains_is_not_missed(write, observe):
    body = """
        both = kept[0] if kept else torch.optim.SGD([*G.parameters(), *D.parameters()], lr=0.1)
        kept.append(both)
        both.zero_grad()
        D(z).mean().backward()
        opt_d.step()
        both.zero_grad()
        G(z).sum().backward()
        both.step()
        """
    write({"train.py": out_of_sight(body)})
    assert observe().findings == []

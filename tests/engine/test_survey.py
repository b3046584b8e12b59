"""Which runs are made must never decide on a fix."""

import pytest

import gradfix

HELPER = "def score(encoder, head, x):\n    return head(encoder(x)).pow(2).mean()\n"
NETWORKS = (
    "import torch\nfrom helper import score\n"
    "encoder, head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)\n"
)
TRAIN = NETWORKS + (
    "optimizer = torch.optim.SGD(head.parameters(), lr=0.1)\n"
    "for x in torch.randn(5, 2, 4):\n"
    "    optimizer.zero_grad()\n"
    "    score(encoder, head, x).backward()\n"
    "    optimizer.step()\n"
)
INPUT = NETWORKS + "x = torch.randn(2, 4, requires_grad=True)\n"
OTHER_USERS = {
    "a backward pass in a library": {
        "tools.py": "def back(loss):\n    loss.backward()\n",
        "saliency.py": INPUT + "import tools\ntools.back(score(encoder, head, x))\nprint(x.grad)\n",
    },
    "a Jacobian": {
        "saliency.py": INPUT
        + "torch.autograd.functional.jacobian(lambda v: score(encoder, head, v), x)\n"
    },
}


@pytest.fixture
def changed(tmp_path):
    def changed(files):
        for name, text in {"pyproject.toml": "", **files}.items():
            (tmp_path / name).write_text(text)
        return [change.location.name for change in gradfix.check_paths(tmp_path).changes]

    return changed


def test_training_code_is_repaired(changed):
    assert changed({"helper.py": HELPER, "train.py": TRAIN}) == ["helper.py"]


@pytest.mark.parametrize("name", OTHER_USERS)
def test_a_helper_that_others_go_back_through_is_left_alone(changed, name):
    assert changed({"helper.py": HELPER, "train.py": TRAIN, **OTHER_USERS[name]}) == []


def test_library_code_far_from_training_is_repaired(changed):
    library = "import torch\ndef run(x):\n    return torch.nn.Linear(4, 4).forward(x)\n"
    assert changed({"library.py": library}) == ["library.py"]

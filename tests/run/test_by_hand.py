"""`verify --against`."""

import sys

import pytest
from run.programs import GAN

SOUND = GAN.replace("D(fake).mean()", "D(fake.detach()).mean()")


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (GAN, SOUND, "repaired"),
        (SOUND, GAN, "broken"),
        (SOUND, SOUND.replace(".sum()", ".mean()"), "changed"),
        (SOUND, SOUND.replace("G(z)", "G.forward(z)"), "identical"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_verdict(before, after, verdict, write, commit, gradfix, warm):
    write({"train.py": before})
    commit()
    write({"train.py": after})
    done = gradfix("verify", "--against", "HEAD", "--", sys.executable, "train.py")
    assert done.out.startswith(f"{verdict}: ")


@pytest.mark.parametrize(("ref", "cause"), [("HEAD", "has been edited"), ("nope", "no commit")])
def test_nothing_to_judge(ref, cause, write, commit, gradfix):
    write({"train.py": GAN})
    commit()
    done = gradfix("verify", "--against", ref, "--", sys.executable, "train.py")
    assert (done.status, cause in done.err) == (2, True)

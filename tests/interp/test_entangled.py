"""One helper with tangled conditions must not hide the training loop that calls it."""

from rules.programs import program

import gradfix

FLAGS = range(24)
TANGLE = "".join(
    [
        "def tangle(options):\n",
        *(f"    if options.{x}{n}:\n        print({n})\n" for x in "ab" for n in FLAGS),
        *(f"    if options.a{n} and options.b{n}:\n        return\n" for n in FLAGS),
    ]
)
LOOP = """
tangle(options)
for x in batches:
    fake = G(z)
    opt_d.zero_grad()
    D(fake).mean().backward()
    opt_d.step()
    opt_g.zero_grad()
    D(fake).mean().backward()
    opt_g.step()
"""


def test_the_loop_is_repaired():
    result = gradfix.check_source(program(TANGLE + LOOP))
    assert [(finding.code, finding.included) for finding in result.findings] == [("GF101", True)]
    assert not any("budget" in note.message for note in result.notes)

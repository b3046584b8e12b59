"""What every rule's own file checks its tables with."""

from rules.programs import SETUP, error_of, program, sides

import gradfix


def check_near_miss(rule, text):
    """It looks like the rule's fault, and must stay as it is."""
    source = program(text)
    if "import unseen" not in source:
        assert error_of(source) is None
    result = gradfix.check_source(source, select=rule, unsafe_fixes=True)
    assert [f"{f.line}: {f.message}" for f in result.findings] == []
    assert result.changes == ()


def check_rewrite(rule, severity, safety, piece, diff):
    """`piece` is a part of the reported line."""
    before, after = (SETUP + side for side in sides(diff))
    (line,) = (number for number, text in enumerate(before.splitlines(), 1) if piece in text)
    assert gradfix.fix_source(before, unsafe_fixes=True) == after
    (finding,) = gradfix.check_source(before).findings
    assert (finding.rule, finding.severity, finding.fix.safety) == (rule, severity, safety)
    assert (finding.line, finding.included) == (line, safety == "safe")
    assert (finding.raises is None) == (error_of(before) is None)
    assert error_of(after) is None
    assert gradfix.check_source(after).findings == ()

"""`.cuda(async=True)` has been a syntax error since Python 3.7. It is read under another name."""

import re

ASYNC = "asyn_"  # as long as the word, so that every place stays
_AS_KEYWORD = re.compile(r"(\.cuda\([^()\n]*?)\basync(?=\s*=[^=])")


def renamed(code: str) -> str:
    return _AS_KEYWORD.sub(rf"\g<1>{ASYNC}", code) if "async" in code else code

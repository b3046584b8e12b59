"""The one way in which a rewrite fails."""


class RewriteError(Exception):
    """Why a group of edits was not carried out, worded for the user."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def conflict(line: int) -> RewriteError:
    return RewriteError(f"two edits conflict on line {line}")


def entangled(line: int) -> RewriteError:
    return RewriteError(f"the statement on line {line} does not have its own line")


def too_deep() -> RewriteError:
    return RewriteError("the code to be edited is nested too deeply")

"""The one way in which a rewrite fails."""


class RewriteError(Exception):
    """Why a group of edits was not carried out, worded for the user."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

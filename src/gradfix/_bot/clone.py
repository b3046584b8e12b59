"""The temporary clone: the base branch on disk, and the bot's branch as commits only."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gradfix._bot import commits
from gradfix._bot.git import Git, GitError
from gradfix._bot.orders import BRANCH
from gradfix._bot.tokens import Token
from gradfix._results import FileChange, GradfixError

MOVED = f"{BRANCH} changed meanwhile, and is left as it is; run again"

_BRANCH_REF = f"refs/heads/{BRANCH}"
# Outranks the repository's .gitattributes: no filter runs, and the bytes are those of the commit.
_ATTRIBUTES = "* -filter -text -eol -ident -working-tree-encoding\n"
_SHA_256_DIGITS = 64
_WHOLE = 2**31 - 1  # as a depth
_DEPTHS = (16, 256, 4_096)
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
_NO_TOKEN = (
    r"error: 40[13]|could not read Username",
    "git was given no token; set one, and name the same host in the clone URL and --api-url",
)
_CURES = (
    (r"(?i)\barchived\b", "the repository is archived, so it takes no pull request"),
    (r"stale info|cannot lock ref", MOVED),
    (r"error: 30\d", "the repository has moved; use its new address"),
    (
        r"error: 40[13]|could not read Username|Authentication failed|denied|not found",
        "check the address, and that the token or SSH key is valid and may read and write the "
        "repository's contents; without write access, pass --fork",
    ),
    (r"remote rejected", f"let the token's user push and force-push to {BRANCH}"),
)


@contextmanager
def temporary_clone(url: str, token: Token | None, base: str | None) -> Iterator[Clone]:
    with tempfile.TemporaryDirectory(prefix="gradfix-") as scratch:
        yield Clone(Path(scratch).resolve(), url, token, base)


class Clone:
    def __init__(self, scratch: Path, url: str, token: Token | None, base: str | None) -> None:
        self._scratch, self._url = scratch, url
        self._is_anonymous = token is None and url.startswith("http")
        self.folder = scratch / "clone"
        self.folder.mkdir()
        self._git = Git(self.folder)
        self._git.run("init", "--quiet", "--template=")
        self._token, self._home = token, url  # where the bot's branch is
        self.base = base or self._default_branch()
        latest = self.remote_commit(f"refs/heads/{self.base}")
        if latest is None:
            raise GradfixError(f"there is no branch `{self.base}`; name another with --base")
        if len(latest) == _SHA_256_DIGITS:
            shutil.rmtree(self.folder / ".git")
            self._git.run("init", "--quiet", "--template=", "--object-format=sha256")
        self._base_commit = self._fetch(f"refs/heads/{self.base}", "refs/gradfix/base", depth=1)
        self._check_out()
        self.tip = self._fetch_tip()  # of the bot's branch on the remote

    def use_fork(self, url: str | None) -> None:
        """The bot's branch is to be there; None for a fork that is not yet made."""
        self._home = url or self._home
        self.tip = self._fetch_tip() if url else None

    @property
    def is_forked(self) -> bool:
        return self._home != self._url

    def _fetch_tip(self) -> str | None:
        if self.branch_commit() is None:
            return None
        return self._fetch(_BRANCH_REF, "refs/gradfix/tip", depth=2, url=self._home)

    def branch_commit(self) -> str | None:
        return self.remote_commit(_BRANCH_REF, self._home)

    def remote_commit(self, ref: str, url: str | None = None) -> str | None:
        lines = self._remote("ls-remote", url or self._url, ref, url=url).split("\n")
        return next((line.split("\t")[0] for line in lines if line.endswith(f"\t{ref}")), None)

    def holds_foreign_work(self, ref: str) -> bool:
        """Whether somebody has pushed to the pull request whose last commit is kept there."""
        if self.remote_commit(ref) is None:
            return False
        commit = self._fetch(ref, "refs/gradfix/closed", depth=2)
        return not commits.is_sealed(self._git.run("cat-file", "commit", commit))

    def is_tip_sealed(self) -> bool:
        """Whether the branch is one commit of the bot's, untouched."""
        tip = self.tip
        return tip is not None and commits.is_sealed(self._git.run("cat-file", "commit", tip))

    def commit(self, changes: Sequence[FileChange], message: str) -> str:
        """Made in git's store alone, so that no write can follow a link."""
        modes = self._modes()
        entries = b""
        for change in changes:
            if modes.get(change.path) not in ("100644", "100755"):
                raise GradfixError(f"{change.path} is not a regular file of the repository")
            blob = self._git.text("hash-object", "-w", "--stdin", stdin=change.after)
            entries += os.fsencode(f"{modes[change.path]} {blob}\t{change.path}\0")
        self._git.run("update-index", "-z", "--index-info", stdin=entries)
        data = commits.sealed(self._git.text("write-tree"), self._base_commit, message, os.environ)
        return self._git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=data)

    def is_tip_as_good_as(self, commit: str) -> bool:
        """Whether merging the branch as it stands would give what merging `commit` gives."""
        if self.tip is None or not self.is_tip_sealed():
            return False
        paths = self._changed_by(commit)
        return (
            paths == self._changed_by(self.tip)
            and all(self._merged(self.tip, path) == self._blob(commit, path) for path in paths)
            and self._is_in_base(f"{self.tip}^")
        )

    def push(self, commit: str) -> None:
        """Refused if the branch is no longer where it was when it was fetched."""
        if self.is_forked:  # a fork may lack the history, and takes no shallow push
            self._fetch(f"refs/heads/{self.base}", "refs/gradfix/history", depth=_WHOLE)
        self._check_name()
        self._push(commit)
        self.tip = commit

    def rehearse_push(self, commit: str) -> None:
        """The server checks the permission before it takes any data."""
        self._check_name()
        self._push(commit, "--dry-run")

    def _check_name(self) -> None:
        parent = BRANCH.partition("/")[0]
        if self.tip is None and self.remote_commit(f"refs/heads/{parent}", self._home):
            raise GradfixError(
                f"there is a branch `{parent}`, beside which git allows no `{BRANCH}`; rename it"
            )

    def delete_branch(self) -> None:
        self._push("")
        self.tip = None

    def _push(self, source: str, *options: str) -> None:
        lease = f"--force-with-lease={_BRANCH_REF}:{self.tip or ''}"
        what = (self._home, f"{source}:{_BRANCH_REF}")
        self._remote("push", "--quiet", "--no-signed", *options, lease, *what, url=self._home)

    def _remote(self, *arguments: str, url: str | None = None) -> str:
        try:
            return Git(self.folder, url=url or self._url, token=self._token).over_network(
                *arguments
            )
        except GitError as error:
            for pattern, cure in (_NO_TOKEN, *_CURES) if self._is_anonymous else _CURES:
                if re.search(pattern, str(error)):
                    raise GitError(f"{cure} ({error})") from error
            raise

    def _default_branch(self) -> str:
        listing = self._remote("ls-remote", "--symref", self._url, "HEAD")
        match = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listing, re.MULTILINE)
        if match is None or match[1] == BRANCH:
            raise GradfixError("the repository is empty or has no default branch; see --base")
        return match[1]

    def _fetch(self, source: str, ref: str, *, depth: int, url: str | None = None) -> str:
        self._remote(*_FETCH, f"--depth={depth}", url or self._url, f"+{source}:{ref}", url=url)
        return self._git.text("rev-parse", ref)

    def _check_out(self) -> None:
        info = self.folder / ".git" / "info"
        info.mkdir(exist_ok=True)
        (info / "attributes").write_text(_ATTRIBUTES)
        self._git.run("checkout", "--quiet", "--detach", self._base_commit)
        links = [self.folder / path for path, mode in self._modes().items() if mode == "120000"]
        for link in [link for link in links if self._leads_out(link)]:
            link.unlink()  # or a file of this machine could be quoted in the pull request

    def _leads_out(self, link: Path) -> bool:
        target = Path(os.path.realpath(link))
        return not target.is_relative_to(self.folder) or target.is_relative_to(self.folder / ".git")

    def _modes(self) -> dict[str, str]:
        entries = os.fsdecode(self._git.run("ls-files", "--stage", "-z")).split("\0")[:-1]
        return {entry.partition("\t")[2]: entry[:6] for entry in entries}

    def _changed_by(self, commit: str) -> list[str]:
        names = self._git.run("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)
        return os.fsdecode(names).split("\0")[:-1]

    def _blob(self, commit: str, path: str) -> bytes:
        return self._git.run("cat-file", "blob", f"{commit}:{path}")

    def _merged(self, tip: str, path: str) -> bytes | None:
        """None for a conflict."""
        sides = {"ours": self._base_commit, "common": f"{tip}^", "theirs": tip}
        for name, commit in sides.items():
            (self._scratch / name).write_bytes(self._blob(commit, path))
        try:
            return self._git.run("merge-file", "-p", *(str(self._scratch / name) for name in sides))
        except GitError:
            return None

    def _is_in_base(self, commit: str) -> bool:
        """If the base was rewritten, merging the branch would bring the old history back."""
        wanted = self._git.text("rev-parse", commit)
        if wanted == self._base_commit:
            return True
        for depth in _DEPTHS:
            latest = self._fetch(f"refs/heads/{self.base}", "refs/gradfix/history", depth=depth)
            history = self._git.text("rev-list", latest).split()
            if wanted in history or len(history) < depth:
                return wanted in history
        return False

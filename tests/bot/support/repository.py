"""A repository on a test server, with a maintainer's checkout of it."""

import base64
import os
import subprocess
from dataclasses import dataclass, field

BRANCH = "gradfix/fixes"


def git(folder, *arguments, environment=None):
    done = subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env={**os.environ, **(environment or {})},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@dataclass
class Pull:
    number: int
    title: str
    body: str
    base: str = "main"
    head: str = BRANCH
    state: str = "open"  # or closed, or merged
    is_from_fork: bool = False
    last_commit: str | None = None
    comments: list[str] = field(default_factory=list)


class Repository:
    def __init__(self, server, name, folder):
        self.server, self.name, self.folder = server, name, folder
        self.url = server.create(name)
        basic = base64.b64encode(f"x-access-token:{server.token}".encode()).decode()
        self._login = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"http.{self.url}.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {basic}",
        }
        folder.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("remote", "add", "origin", self.url)

    def git(self, *arguments):
        return git(self.folder, *arguments, environment=self._login).decode().strip()

    def push(self, files, *options, branch="main"):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", *(options or ["--message=Work"]))
        self.git("push", "--quiet", "--force", "origin", f"HEAD:refs/heads/{branch}")

    def push_to_bot_branch(self, files, *options):
        self.git("fetch", "--quiet", "origin", BRANCH)
        self.git("switch", "--quiet", "--detach", "FETCH_HEAD")
        self.push(files, *options, branch=BRANCH)
        self.git("switch", "--quiet", "main")

    def tip(self, branch=BRANCH):
        return self.git("ls-remote", "origin", f"refs/heads/{branch}").partition("\t")[0] or None

    def proposed(self, name):
        self.git("fetch", "--quiet", "origin", BRANCH)
        return git(self.folder, "cat-file", "blob", f"FETCH_HEAD:{name}")

    def pulls(self):
        return self.server.pulls(self.name)

    def change(self, number, **fields):
        self.server.change(self.name, number, **fields)

    def merge(self, number):
        self.server.merge(self, number)
        self.git("pull", "--quiet", "--ff-only", "origin", "main")

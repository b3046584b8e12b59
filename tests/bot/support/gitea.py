"""A real Gitea on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from bot.support.repository import Pull

_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[queue]
BATCH_LENGTH = 1
[api]
MAX_RESPONSE_ITEMS = 2
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
"""
_POLLS = 1_200
_SHARED_TEMP = tempfile.gettempdir()  # before a test points it at a private folder


@contextmanager
def running_gitea(program):
    with tempfile.TemporaryDirectory(prefix="gitea-", dir=_SHARED_TEMP) as name:
        home = Path(name)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        (home / "app.ini").write_text(_SETTINGS.format(port=port))
        environment = {"PATH": os.environ["PATH"], "HOME": name, "GITEA_WORK_DIR": name}
        how = {"cwd": home, "env": environment}
        if (
            os.geteuid() == 0
        ):  # Gitea will not run as root, and the checkout may be closed to others
            user = pwd.getpwnam("nobody")
            program = shutil.copy(program, home)
            for path in (home, home / "app.ini"):
                os.chown(path, user.pw_uid, user.pw_gid)
            how |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        command = [program, "--config", home / "app.ini"]

        def run(words):
            done = subprocess.run([*command, *words.split()], capture_output=True, text=True, **how)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout.strip()

        def token(label, scopes, user="lab"):
            words = f"--username {user} --token-name {label} --scopes {scopes} --raw"
            return run(f"admin user generate-access-token {words}")

        run("migrate")
        run(
            "admin user create --username lab --email lab@example.invalid --random-password "
            "--must-change-password=false"
        )
        tokens = [
            token("admin", "all"),
            token("bot", "write:repository,write:issue"),
            token("reader", "read:repository"),
        ]
        run(
            "admin user create --username guest --email guest@example.invalid --random-password "
            "--must-change-password=false"
        )
        tokens.append(token("bot", "write:repository,write:issue,read:user", "guest"))
        log = home / "web.log"
        with log.open("wb") as output:
            process = subprocess.Popen([*command, "web"], stdout=output, stderr=output, **how)
        gitea = Gitea(f"http://127.0.0.1:{port}", *tokens)
        try:
            _until(lambda: process.poll() is not None or gitea.is_up())
            assert process.poll() is None, log.read_text()
            yield gitea
        finally:
            gitea.client.close()
            process.terminate()
            process.wait()


class Gitea:
    kind, owner = "gitea", "lab"

    def __init__(self, url, admin_token, token, read_only_token, guest_token):
        self.guest_token = guest_token
        self.url, self.token, self.read_only_token = url, token, read_only_token
        self.client = httpx.Client(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"token {admin_token}"},
            timeout=120,
            trust_env=False,
        )

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.client.get("/version").is_success
        return False

    def call(self, method, path, fields=None):
        response = self.client.request(method, path, json=fields)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def create(self, name):
        fields = {"name": name, "private": True, "default_branch": "main"}
        return self.call("POST", "/user/repos", fields)["clone_url"]

    def pulls(self, name):
        pulls, page = [], 1
        while items := self.call("GET", f"/repos/lab/{name}/pulls?state=all&page={page}"):
            pulls += [self._pull(name, item) for item in items]
            page += 1
        return sorted(pulls, key=lambda pull: pull.number)

    def change(self, name, number, **fields):
        self.call("PATCH", f"/repos/lab/{name}/pulls/{number}", fields)

    def merge(self, repository, number):
        path = f"/repos/lab/{repository.name}/pulls/{number}"
        tip = f"{repository.tip()}\trefs/pull/{number}/head"
        # Gitea takes a push into the pull request, and checks for conflicts, in the background.
        _until(lambda: tip in repository.git("ls-remote", "origin"))
        _until(lambda: self.client.post(f"{path}/merge", json={"Do": "squash"}).is_success)

    def post_when_ready(self, path, fields):
        _until(lambda: self.client.post(path, json=fields).is_success)

    def _pull(self, name, item):
        comments = self.call("GET", f"/repos/lab/{name}/issues/{item['number']}/comments")
        return Pull(
            item["number"],
            item["title"],
            item["body"],
            item["base"]["ref"],
            item["head"]["label"],
            "merged" if item["merged"] else item["state"],
            comments=[comment["body"] for comment in comments],
        )


def _until(condition):
    for _ in range(_POLLS):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("Gitea never got there")

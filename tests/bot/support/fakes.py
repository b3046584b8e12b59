"""GitHub and GitLab on loopback: their pull-request APIs, and real git over HTTP."""

import base64
import gzip
import json
import os
import re
import secrets
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from bot.support.repository import Pull, git


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    status: int
    body: object = b""
    headers: dict[str, str] = field(default_factory=dict)


class Fake:
    page_size = 2

    def __init__(self, folder):
        self.folder, self.token = folder, f"secret-{secrets.token_hex(8)}"
        self.requests, self.faults, self._pulls, self._detours = [], [], {}, []
        self.is_public = self.is_read_only = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def create(self, name):
        bare = self.folder / self.owner / f"{name}.git"
        bare.mkdir(parents=True)
        git(bare, "init", "--quiet", "--bare", "--initial-branch=main")
        self._pulls[name] = []
        return f"{self.url}/{self.owner}/{name}.git"

    def pulls(self, name):
        return self._pulls[name]

    def change(self, name, number, **fields):
        vars(self._pulls[name][number - 1]).update(fields)

    def merge(self, repository, number):
        pull = self._pulls[repository.name][number - 1]
        repository.git("fetch", "--quiet", "origin", pull.head)
        repository.git("merge", "--quiet", "--squash", "FETCH_HEAD")
        repository.git("push", "--quiet", "origin", f"FETCH_HEAD:{self.head_ref.format(number)}")
        repository.push({})
        pull.state = "merged"

    def detour(self, method, pattern, answer, *, times=1):
        """`answer` stands in for the next requests: an Answer, or a function of the usual one."""
        self._detours += [(method, pattern, answer)] * times

    @property
    def api_requests(self):
        return [request for request in self.requests if request.path.startswith("/api/")]

    @property
    def writes(self):
        """The API calls that change something, and the pushes."""
        return [
            request
            for request in self.requests
            if request.method != "GET" and not request.path.endswith("git-upload-pack")
        ]

    def serve(self, request):
        self.requests.append(request)
        for detour in self._detours:
            method, pattern, answer = detour
            if method == request.method and re.search(pattern, request.path):
                self._detours.remove(detour)
                return answer(lambda: self._usual(request)) if callable(answer) else answer
        return self._usual(request)

    def _usual(self, request):
        if not request.path.startswith("/api/"):
            return self._git(request)
        if not self._is_authorised(request.headers):
            return Answer(401, {"message": "Bad credentials"})
        if self.is_read_only and request.method != "GET":
            return Answer(403, {"message": "Forbidden"})
        return self._api(request) or Answer(404, {"message": "Not Found"})

    def _git(self, request):
        is_push = "git-receive-pack" in (request.query.get("service"), request.path.split("/")[-1])
        basic = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {basic}" and (is_push or not self.is_public):
            return Answer(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        if is_push and self.is_read_only:
            return Answer(403)
        environment = {
            "PATH": os.defpath + os.pathsep + os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], input=request.body, env=environment, capture_output=True
        ).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Answer(int(headers.pop("Status", "200")[:3]), body, headers)

    def _page(self, request, pulls):
        size = min(int(request.query.get("per_page", 20)), self.page_size)
        page, headers = int(request.query.get("page", 1)), {}
        if page * size < len(pulls):
            query = urlencode(request.query | {"page": page + 1})
            headers["Link"] = f'<{self.url}{request.path}?{query}>; rel="next"'
        return pulls[::-1][(page - 1) * size : page * size], headers

    def _add(self, name, head, base, title, body):
        """None for a duplicate."""
        bare, pulls = self.folder / self.owner / f"{name}.git", self._pulls[name]
        git(bare, "--git-dir=.", "merge-base", head, base)
        if any((p.head, p.state, p.is_from_fork) == (head, "open", False) for p in pulls):
            return None
        pulls.append(Pull(len(pulls) + 1, title, body, base, head))
        return pulls[-1]


class GitHub(Fake):
    kind, owner, head_ref, update = "github", "lab", "refs/pull/{}/head", "PATCH"

    def __init__(self, folder, description):
        self._description = description
        super().__init__(folder)

    def _is_authorised(self, headers):
        return headers["Authorization"] == f"Bearer {self.token}"

    def _api(self, request):
        route = r"/api/v3/repos/lab/([^/]+)/(?:pulls(?:/(\d+))?|issues/(\d+)/comments)"
        match = re.fullmatch(route, request.path)
        if not match or match[1] not in self._pulls:
            return None
        name, number, issue = match.groups()
        tail = "issues/{issue_number}/comments" if issue else "pulls"
        template = "/repos/{owner}/{repo}/" + tail + ("/{pull_number}" if number else "")
        self._description.check_request(template, request)
        answer = self._act(request, name, int(number or issue or 0))
        answer.body = self._description.answer(template, request.method, answer.status, answer.body)
        return answer

    def _act(self, request, name, number):
        pulls = self._pulls[name]
        if request.method == "GET":
            head, state = request.query["head"], request.query.get("state", "open")
            chosen = [p for p in pulls if f"lab:{p.head}" == head and state in ("all", p.state)]
            page, headers = self._page(request, chosen)
            return Answer(200, [self._shown(name, pull) for pull in page], headers)
        if len(request.json.get("body", "")) > 65_536:
            return _invalid("body is too long (maximum is 65536 characters)")
        if request.path.endswith("comments"):
            pulls[number - 1].comments.append(request.json["body"])
            return Answer(201, request.json)
        if number:
            self.change(name, number, **request.json)
            return Answer(200, self._shown(name, pulls[number - 1]))
        if pull := self._add(name, **request.json):
            return Answer(201, self._shown(name, pull))
        return _invalid("A pull request already exists for lab:gradfix/fixes.")

    def _shown(self, name, pull):
        return {
            "number": pull.number,
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2026-01-01T00:00:00Z" if pull.state == "merged" else None,
            "title": pull.title,
            "body": pull.body or None,
            "html_url": f"{self.url}/lab/{name}/pull/{pull.number}",
            "head": {"ref": pull.head, "repo": {"id": 2 if pull.is_from_fork else 1}},
            "base": {"ref": pull.base, "repo": {"id": 1}},
        }


def _invalid(message):
    errors = [{"code": "custom", "message": message}]
    return Answer(422, {"message": "Validation Failed", "errors": errors})


_GITLAB_FIELDS = {
    "source_branch": "head",
    "target_branch": "base",
    "title": "title",
    "description": "body",
}


class GitLab(Fake):
    kind, owner, head_ref, update = "gitlab", "lab/vision", "refs/merge-requests/{}/head", "PUT"

    def _is_authorised(self, headers):
        return headers["PRIVATE-TOKEN"] == self.token

    def _api(self, request):
        route = r"/api/v4/projects/lab%2Fvision%2F([^/]+)/merge_requests(?:/(\d+)(/notes)?)?"
        match = re.fullmatch(route, request.path)
        if not match or (name := unquote(match[1])) not in self._pulls:
            return None
        pulls, number = self._pulls[name], int(match[2] or 0)
        if request.method == "GET":
            chosen = [pull for pull in pulls if pull.head == request.query["source_branch"]]
            page, headers = self._page(request, chosen)
            return Answer(200, [self._shown(name, pull) for pull in page], headers)
        if match[3]:
            pulls[number - 1].comments.append(request.json["body"])
            return Answer(201, request.json)
        sent = request.json
        state = (
            {"state": {"close": "closed"}[sent.pop("state_event")]} if "state_event" in sent else {}
        )
        fields = {_GITLAB_FIELDS[key]: value for key, value in sent.items()} | state
        if number:
            assert request.method == "PUT"
            self.change(name, number, **fields)
            return Answer(200, self._shown(name, pulls[number - 1]))
        if pull := self._add(name, **fields):
            return Answer(201, self._shown(name, pull))
        return Answer(409, {"message": ["Another open merge request already exists"]})

    def _shown(self, name, pull):
        return {key: getattr(pull, own) for key, own in _GITLAB_FIELDS.items()} | {
            "id": 9_000 + pull.number,
            "iid": pull.number,
            "sha": pull.last_commit,
            "state": "opened" if pull.state == "open" else pull.state,
            "web_url": f"{self.url}/{self.owner}/{name}/-/merge_requests/{pull.number}",
            "source_project_id": 2 if pull.is_from_fork else 1,
            "target_project_id": 1,
        }


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        fake, parts = self.server.fake, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        request = Request(
            self.command, parts.path, dict(parse_qsl(parts.query)), self.headers, body
        )
        try:
            answer = fake.serve(request)
        except Exception as error:  # the fixture fails the test with it
            fake.faults.append(error)
            answer = Answer(400)
        if answer is None:  # hang up without a word
            return
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (answer.headers | {"Content-Length": str(len(data))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = _handle

    def log_message(self, *arguments):
        pass

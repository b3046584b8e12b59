"""Answers the editor. All checking happens on one thread of its own, newest text only."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from gradfix._results import Finding, GradfixError, Result
from gradfix._server import wording
from gradfix._server.checker import Checker, Snapshot
from gradfix._version import __version__

_PAUSE = 0.05  # seconds without typing
_STACK = 256 << 20  # the interpreter recurses deeply, and a thread's stack may be small
FIX_ALL = "source.fixAll.gradfix"
_Answer = TypeVar("_Answer")


class _Session:
    def __init__(self, server: LanguageServer) -> None:
        self._server, self._checker = server, Checker()
        threading.stack_size(_STACK)
        self._thread = ThreadPoolExecutor(1)
        self._checks: dict[str, asyncio.Task[None]] = {}
        self._results: dict[str, tuple[Snapshot, Result]] = {}
        self._complaint = ""

    def schedule(self, uri: str, pause: float = 0) -> None:
        """A check that is waiting is dropped; of one that is running, the result is."""
        self.forget(uri)
        self._checks[uri] = asyncio.create_task(self._check(uri, pause))

    def saved(self) -> None:
        """Any open file may depend on the one that was saved."""
        for document in self._server.workspace.text_documents.values():
            self.schedule(document.uri)

    def forget(self, uri: str) -> None:
        self._results.pop(uri, None)
        if check := self._checks.pop(uri, None):
            check.cancel()

    def publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None) -> None:
        parameters = types.PublishDiagnosticsParams(uri, diagnostics, version)
        self._server.text_document_publish_diagnostics(parameters)

    async def _aside(self, work: Callable[[], _Answer]) -> _Answer:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def _check(self, uri: str, pause: float) -> None:
        await asyncio.sleep(pause)
        workspace = self._server.workspace
        texts = {_path(d.uri): d.source for d in workspace.text_documents.values()}
        snapshot, version = Snapshot(_path(uri), texts), workspace.get_text_document(uri).version
        try:
            result = await self._aside(lambda: self._checker.check(snapshot))
        except GradfixError as error:
            self._complain(str(error))
            return
        failures = [skipped for skipped in result.skipped if skipped.failure]
        if failures:  # most likely it is half typed, and what was shown may stay
            message = f"{failures[0].path}: {failures[0].reason}"
            self._server.window_log_message(types.LogMessageParams(types.MessageType.Info, message))
            return
        self._results[uri], self._complaint = (snapshot, result), ""
        folder, codec = snapshot.path.parent, workspace.position_codec
        self.publish(uri, [wording.diagnostic(f, folder, codec) for f in result.findings], version)

    def _complain(self, message: str) -> None:
        if message != self._complaint:
            self._complaint = message
            kind = types.MessageType.Error
            self._server.window_show_message(types.ShowMessageParams(kind, f"gradfix: {message}"))

    async def actions(self, asked: types.CodeActionParams) -> list[types.CodeAction]:
        uri = asked.text_document.uri
        if check := self._checks.get(uri):
            await asyncio.wait([check])
        if (known := self._results.get(uri)) is None:
            return []
        actions = await self._aside(lambda: list(self._actions(asked, *known)))
        return actions if self._results.get(uri) is known else []

    def _actions(
        self, asked: types.CodeActionParams, snapshot: Snapshot, result: Result
    ) -> Iterator[types.CodeAction]:
        codec, kinds = self._server.workspace.position_codec, asked.context.only
        quick = types.CodeActionKind.QuickFix

        def is_wanted(kind: str) -> bool:
            return not kinds or any(f"{kind}.".startswith(f"{_name(k)}.") for k in kinds)

        def action(
            title: str, kind: str, text: str | None, finding: Finding | None = None
        ) -> Iterator[types.CodeAction]:
            if text is not None:
                edits = {asked.text_document.uri: wording.text_edits(snapshot.text, text, codec)}
                about = finding and [wording.diagnostic(finding, snapshot.path.parent, codec)]
                yield types.CodeAction(title, kind, about or None, edit=types.WorkspaceEdit(edits))

        first, last = asked.range.start.line + 1, asked.range.end.line + 1
        here = [f for f in result.findings if first <= f.line <= last and is_wanted(quick.value)]
        for finding in here:
            if fix := finding.fix:
                label = "gradfix" if fix.safety == "safe" else "gradfix (unsafe)"
                text = self._checker.with_fix(snapshot, finding)
                yield from action(f"{label}: {fix.description}", quick, text, finding)
            text = wording.with_suppression(snapshot.text, finding)
            yield from action(f"gradfix: Ignore {finding.rule} here", quick, text, finding)
        if is_wanted(FIX_ALL):
            text = self._checker.with_safe_fixes(snapshot, result)
            yield from action("gradfix: Make all safe fixes", FIX_ALL, text)


def _name(kind: types.CodeActionKind | str) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind


def _path(uri: str) -> Path:
    """A buffer that was never saved stands alone."""
    name = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(name or f"untitled-{abs(hash(uri))}.py").resolve()


def build_server() -> LanguageServer:
    server = LanguageServer("gradfix", __version__, types.TextDocumentSyncKind.Full)
    session = _Session(server)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(event: types.DidOpenTextDocumentParams) -> None:
        session.schedule(event.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(event: types.DidChangeTextDocumentParams) -> None:
        session.schedule(event.text_document.uri, _PAUSE)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(_: types.DidSaveTextDocumentParams) -> None:
        session.saved()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(event: types.DidCloseTextDocumentParams) -> None:
        session.forget(event.text_document.uri)
        session.publish(event.text_document.uri, [], None)

    kinds = types.CodeActionOptions([types.CodeActionKind.QuickFix, FIX_ALL])

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)
    async def actions(asked: types.CodeActionParams) -> list[types.CodeAction]:
        return await session.actions(asked)

    return server

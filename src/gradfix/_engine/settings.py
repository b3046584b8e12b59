"""`[tool.gradfix]` in `pyproject.toml`, and the words by which users name rules."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gradfix._results import GradfixError
from gradfix._source.patterns import Patterns
from gradfix._source.reading import UnreadableError, read_bytes
from gradfix._source.roots import INSTALL_FOLDERS, repository_root

_KEYS = ("select", "ignore", "exclude", "per-file-ignores", "unsafe-fixes", "errors-only")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Rules are given by code. Patterns count from `root`, the folder of `pyproject.toml`."""

    root: Path | None = None
    select: frozenset[str] | None = None
    ignore: frozenset[str] = frozenset()
    unsafe_fixes: bool = False
    errors_only: bool = False
    exclude: Patterns = field(default_factory=Patterns)
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()

    def excludes(self, path: Path) -> bool:
        relative = self._relative(path) if self.exclude else None
        if relative is None:
            return False
        return self.exclude.cover(relative, is_folder=os.path.isdir(path))  # noqa: PTH112 - never raises

    def ignored_in(self, path: Path) -> frozenset[str]:
        """The rules that `per-file-ignores` turns off for this file, beyond `ignore`."""
        relative = self._relative(path)
        return frozenset(
            code
            for patterns, codes in self.per_file_ignores
            if relative is not None and patterns.cover(relative, is_folder=False)
            for code in codes
        )

    def _relative(self, path: Path) -> str | None:
        if self.root is None:
            return None
        depth, parts = len(self.root.parts), path.absolute().parts
        return "/".join(parts[depth:]) or None if parts[:depth] == self.root.parts else None


def load_settings(start: Path, rules: Mapping[str, str]) -> Settings:
    """From the nearest `pyproject.toml` that has the table. `rules` maps codes to names."""
    start = Path(os.path.realpath(start))
    last = repository_root(start)
    for folder in (start, *start.parents):
        if folder.name in INSTALL_FOLDERS:
            break
        file = folder / "pyproject.toml"
        try:
            table = _table(file)
            if table is not None:
                return _settings(folder, table, rules)
        except (GradfixError, UnreadableError) as error:
            raise GradfixError(f"{file}: {error}") from error
        if folder == last:
            break
    return Settings()


def resolve_rules(words: Iterable[str], rules: Mapping[str, str]) -> frozenset[str]:
    """The codes meant by codes, names, prefixes such as `GF1`, and comma lists of those."""
    codes: set[str] = set()
    for word in filter(None, (word.strip() for entry in words for word in entry.split(","))):
        meant = {
            code
            for code, name in rules.items()
            if word.lower() == name or (len(word) > 1 and code.startswith(word.upper()))
        }
        if not meant:
            hint = _suggestion(word, [*rules.values(), *rules]) or "`gradfix explain` lists them"
            raise GradfixError(f"unknown rule `{word}`; {hint}")
        codes |= meant
    return frozenset(codes)


def _suggestion(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    spellings = {choice.lower(): choice for choice in choices}
    word = word.lower()
    close = get_close_matches(word, spellings, n=1) or [key for key in spellings if word in key]
    return f"did you mean `{spellings[close[0]]}`?" if close else None


def _table(file: Path) -> object:
    if not os.access(file, os.F_OK):
        return None
    data = read_bytes(file)
    # So a fault in a file that says nothing to us stops nothing. UTF-16 pads each letter.
    if b"gradfix" not in data.replace(b"\0", b""):
        return None
    import tomllib

    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError as error:
        raise GradfixError("not valid TOML: it must be saved as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise GradfixError(f"not valid TOML: {error}") from error
    return tools.get("gradfix") if isinstance(tools, dict) else None


def _settings(root: Path, table: object, rules: Mapping[str, str]) -> Settings:
    if not isinstance(table, dict):
        raise GradfixError("`tool.gradfix` must be a table")
    for key in table:
        if key not in _KEYS:
            hint = _suggestion(key, _KEYS) or f"the keys are {', '.join(_KEYS)}"
            raise GradfixError(f"unknown key `{key}` in [tool.gradfix]; {hint}")
    for key in ("unsafe-fixes", "errors-only"):
        if not isinstance(table.get(key, False), bool):
            raise GradfixError(f"`{key}` must be true or false")
    per_file = table.get("per-file-ignores", {})
    if not isinstance(per_file, dict):
        raise GradfixError("`per-file-ignores` must be a table of patterns and lists of rules")

    def codes(key: str, value: object) -> frozenset[str]:
        return resolve_rules(_strings(key, value), rules)

    return Settings(
        root=root,
        select=codes("select", table["select"]) if "select" in table else None,
        ignore=codes("ignore", table.get("ignore", [])),
        unsafe_fixes=table.get("unsafe-fixes", False),
        errors_only=table.get("errors-only", False),
        exclude=_patterns(_strings("exclude", table.get("exclude", []))),
        per_file_ignores=tuple(
            (_patterns([pattern]), codes(f'per-file-ignores."{pattern}"', words))
            for pattern, words in per_file.items()
        ),
    )


def _strings(key: str, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise GradfixError(f"`{key}` must be a list of strings")
    return value


def _patterns(globs: Iterable[str]) -> Patterns:
    """For git, `./old` matches nothing; here it can only mean `/old`."""
    return Patterns(glob[1:] if glob.startswith("./") else glob for glob in globs)

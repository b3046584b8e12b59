import pickle

import pytest

from gradfix._engine.settings import Settings, load_settings, resolve_rules
from gradfix._results import GradfixError

RULES = {"GF101": "missing-detach", "GF104": "needless-retain-graph", "GF201": "early-step"}


def configure(folder, body):
    (folder / "pyproject.toml").write_text(f"[tool.gradfix]\n{body}\n")
    return load_settings(folder, RULES)


def test_every_key(tmp_path):
    (tmp_path / "src/old").mkdir(parents=True)
    settings = configure(
        tmp_path,
        """
        select = ["GF1"]
        ignore = ["needless-retain-graph"]
        unsafe-fixes = true
        exclude = ["old/", "./gen_*.py", "!gen_kept.py"]
        per-file-ignores = {"tests" = ["GF101"], "*.ipynb" = ["early-step"]}
        """,
    )
    assert pickle.loads(pickle.dumps(settings)) == settings
    assert (settings.select, settings.ignore) == ({"GF101", "GF104"}, {"GF104"})
    assert settings.unsafe_fixes
    excluded = ["src/old", "src/old/a.py", "gen_a.py"]
    names = [*excluded, ".", "src", "src/gen_a.py", "gen_kept.py"]
    assert [name for name in names if settings.excludes(tmp_path / name)] == excluded
    assert not settings.excludes(tmp_path.parent / "old/a.py")
    assert settings.ignored_in(tmp_path / "tests/a/b.ipynb") == {"GF101", "GF201"}
    assert settings.ignored_in(tmp_path / "a.py") == set()


def test_the_nearest_table_within_the_repository_counts(tmp_path):
    configure(tmp_path, "unsafe-fixes = true")
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/pyproject.toml").write_text("[project]\ndependencies = ['gradfix']")
    (tmp_path / "a/b/pyproject.toml").write_text("broken, but not our business")
    (tmp_path / "a/b/train.py").touch()
    assert load_settings(tmp_path / "a/b/train.py", RULES).unsafe_fixes
    (tmp_path / "a/.git").mkdir()
    assert load_settings(tmp_path / "a/b", RULES) == Settings()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("unsafe_fixes = true", "unknown key `unsafe_fixes`.*did you mean `unsafe-fixes`"),
        ("colour = true", "the keys are select, ignore"),
        ("select = 'GF101'", "`select` must be a list of strings"),
        ("ignore = ['missing-detatch']", "did you mean `missing-detach`"),
        ("unsafe-fixes = 'no'", "true or false"),
        ("per-file-ignores = []", "must be a table"),
        ("per-file-ignores = {'a.py' = 1}", 'per-file-ignores."a.py"` must be a list'),
        ("select = [", "not valid TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, body, message):
    with pytest.raises(GradfixError, match=f"pyproject.toml: .*{message}"):
        configure(tmp_path, body)


def test_ways_to_name_rules():
    assert resolve_rules(["gf101, early-step,"], RULES) == {"GF101", "GF201"}
    assert resolve_rules(["GF"], RULES) == set(RULES)
    with pytest.raises(GradfixError, match="did you mean `needless-retain-graph`"):
        resolve_rules(["retain"], RULES)
    with pytest.raises(GradfixError, match="gradfix explain"):
        resolve_rules(["xyz"], RULES)

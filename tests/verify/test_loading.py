"""Real processes run the fixed text, however they load it. These programs need no torch."""

import ast
import json
import os
import py_compile
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from verify.programs import TRAIN, result_of, ruling, write

from gradfix._runtime import probe
from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Version, prepare
from gradfix._runtime.verification import verify

EDIT = ("'old'", "'new'")
TELL = "open('told', 'w').write('old')\n"
# GRADFIX_TEST_PYTHON names a further interpreter, such as the oldest that the probe supports.
PYTHONS = list(filter(None, [sys.executable, os.environ.get("GRADFIX_TEST_PYTHON")]))


@pytest.fixture(params=PYTHONS)
def python(request):
    return request.param


def told(folder, command, name="train.py", **environment):
    """What the fixed run writes."""
    sources = prepare(result_of(folder, EDIT, name=name)).fixed
    run = Program(command, folder, 5, 60, {**os.environ, **environment}).run(sources)
    assert (run.ending, run.failure) == ("finished", None)
    assert run.marks
    return (folder / "told").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["pkg/train.py"],
        ["-u", "./pkg/../pkg/train.py"],
        ["link.py"],
        ["-m", "pkg.train"],
        ["-m", "pkg"],
        ["-c", "import pkg.train"],
        ["-c", "import runpy; runpy.run_path('pkg/train.py')"],
        ["by_location.py"],
        ["child.py"],
    ],
    ids=" ".join,
)
def test_ways_to_load_a_file(tmp_path, python, arguments):
    files = {
        "pkg/__init__.py": "",
        "pkg/__main__.py": "from . import train",
        "pkg/train.py": TELL,
        "by_location.py": """
            from importlib import util
            spec = util.spec_from_file_location('other', 'pkg/train.py')
            spec.loader.exec_module(util.module_from_spec(spec))
        """,
        "child.py": "import subprocess, sys; subprocess.run([sys.executable, 'pkg/train.py'])",
    }
    write(tmp_path, files)
    (tmp_path / "link.py").symlink_to("pkg/train.py")
    assert told(tmp_path, [python, *arguments], "pkg/train.py") == "new"
    assert (tmp_path / "pkg/train.py").read_text() == TELL
    assert not list(tmp_path.rglob("__pycache__"))


def test_the_main_script_sees_what_it_would_without_gradfix(tmp_path, python):
    source = """
        'Its docstring.'
        import json, os, sys, neighbour
        word = 'old'
        data = open('data.txt').read(), open(os.path.dirname(__file__) + '/neighbour.py').read()
        facts = [sorted(globals()), __file__, __name__, __doc__, __spec__, __package__, sys.argv]
        facts += [sys.path, os.getcwd(), data, vars(sys.modules['__main__']) is globals()]
        json.dump(facts, open('told', 'w'))
    """
    write(tmp_path, {"src/train.py": source, "src/neighbour.py": "#", "data.txt": "1 2 3"})
    command = [python, "src/train.py", "--epochs", "1", "a b"]
    subprocess.run(command, cwd=tmp_path, check=True)
    plain = json.loads((tmp_path / "told").read_text())
    assert json.loads(told(tmp_path, command, "src/train.py")) == plain


def test_stale_bytecode_is_neither_read_nor_written(tmp_path):
    write(tmp_path, {"train.py": "import model", "model.py": TELL})
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    cached = Path(py_compile.compile(tmp_path / "model.py", invalidation_mode=unchecked))
    before = cached.read_bytes()
    assert told(tmp_path, TRAIN, "model.py") == "new"
    assert cached.read_bytes() == before


def test_the_users_sitecustomize_still_runs(tmp_path, python):
    source = "import sitecustomize\nopen('told', 'w').write('old' + sitecustomize.WORD)"
    write(tmp_path, {"train.py": source, "site/sitecustomize.py": "WORD = ' and own'"})
    assert told(tmp_path, [python, "train.py"], PYTHONPATH="site") == "new and own"


def test_the_users_python_needs_no_gradfix(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    source = "from importlib.util import find_spec\nassert not find_spec('gradfix')\n" + TELL
    write(tmp_path, {"train.py": source})
    assert told(tmp_path, ["bare/bin/python", "train.py"], PYTHONPATH="") == "new"


def test_the_probe_keeps_to_the_syntax_of_python_3_8():
    files = list(Path(probe.__file__).parent.glob("*.py"))
    assert files
    for file in files:
        tree = ast.parse(file.read_bytes(), feature_version=(3, 8))
        modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        assert not any(module and module.startswith(("gradfix", "torch")) for module in modules)


def test_inspect_reads_the_fixed_source(tmp_path, python):
    source = "import inspect\ndef f():\n    return 'old'\n"
    write(tmp_path, {"train.py": source + "f(); open('told', 'w').write(inspect.getsource(f))"})
    assert told(tmp_path, [python, "train.py"]) == "def f():\n    return 'new'\n"


def test_other_encodings_and_line_ends(tmp_path, python):
    source = b"# coding: latin-1\r\n\x0c\r\ne = '\xe9'; open('told', 'w').write('old' + ascii(e))"
    (tmp_path / "train.py").write_bytes(source)
    assert told(tmp_path, [python, "train.py"]) == "new'\\xe9'"


def test_a_spawned_worker_runs_the_fixed_main_script(tmp_path, python):
    source = f"""
        import multiprocessing
        def work():
            {TELL}
        if __name__ == '__main__':
            multiprocessing.get_context('spawn').Process(target=work).start()
    """
    write(tmp_path, {"train.py": source})
    assert told(tmp_path, [python, "train.py"]) == "new"


def test_a_python_that_ignores_the_probe_is_named(tmp_path):
    write(tmp_path, {"train.py": TELL})
    verdict = verify(result_of(tmp_path, EDIT), [sys.executable, "-I", "train.py"], tmp_path)
    assert ruling(verdict) == "not-recorded"


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("sys.excepthook = print; {}[1]", "KeyError: 1"),
        ("sys.exit('no data')", "exit status 1, after printing: no data"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("input()", "EOFError: EOF when reading a line"),
    ],
)
def test_ways_to_fail(tmp_path, python, ending, error):
    write(tmp_path, {"train.py": f"import os, sys\n{ending}"})
    run = Program([python, "train.py"], tmp_path, 5, 60, os.environ).run(Version())
    assert str(run.failure) == error

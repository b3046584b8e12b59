"""In a real kernel."""

import sys

import nbformat
from nbclient import NotebookClient
from run.programs import GAN, NETWORKS

LOOP = GAN.removeprefix(NETWORKS)


def notebook(*cells):
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def test_verify_executes_the_fixes(gradfix, tmp_path, write):
    write({})
    nbformat.write(notebook("%env A=1\n" + NETWORKS, "%%time\n" + LOOP), tmp_path / "train.ipynb")
    before = (tmp_path / "train.ipynb").read_bytes()
    execute = [sys.executable, "-m", "jupyter", "execute", "--inplace", "train.ipynb"]
    done = gradfix("verify", "train.ipynb", "--", *execute)
    assert done.out.startswith("repaired: "), done.out
    assert "Fixes executed:\n  train.ipynb:cell 2:" in done.out
    assert (tmp_path / "train.ipynb").read_bytes() == before


def test_the_extension_explains_the_cells_as_they_were_run(tmp_path):
    twice = "loss.backward()"
    cells = [NETWORKS, "%load_ext gradfix", "runs = []", "runs.append(1)\n" + LOOP, "1 / 0"]
    book = notebook(*cells, "loss = G(z).sum()", twice, twice, "print(runs)")
    NotebookClient(book, allow_errors=True, resources={"metadata": {"path": tmp_path}}).execute()
    gan, other, again, last = (printed(book.cells[at]) for at in (3, 4, 7, 8))
    assert "In [4]:5:" in gan and "GF101" in gan
    assert "+    D(fake.detach()).mean().backward()" in gan
    assert "In [7]:\n-loss.backward()\n+loss.backward(retain_graph=True)" in again
    assert (other, last) == ("", "[1]\n")
    assert list(tmp_path.iterdir()) == []

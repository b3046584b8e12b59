"""`diff --output-format html` and `markdown`."""

from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from cli.project import DETACH, FAULTY, SOUND, UNSAFE, broken, notebook

from gradfix._engine.options import Options
from gradfix._engine.pipeline import run
from gradfix._report.markdown import render_markdown
from gradfix._report.picture import draw_flow
from gradfix._results import Diagram


class Page(HTMLParser):
    """Also checks that every element is closed in turn."""

    def __init__(self, project):
        super().__init__()
        self.elements, self._open = [], []
        self.run = project.run("diff", "--output-format", "html")
        self.feed(self.run.text)
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})
        if tag not in ("meta", "col"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def texts(self, kind):
        return [e["text"] for e in self.elements if kind in (e["tag"], e.get("class"))]


def test_a_fix_has_its_reason_its_picture_and_both_sides(project):
    project.write("train.py", broken(DETACH))
    page = Page(project)
    assert (page.run.status, page.texts("h1")) == (1, ["1 fix in 1 file"])
    assert "which it does not train" in page.texts("h3")[0]
    assert "Detach fake" in page.texts("dd")
    assert page.texts("name") == ["G", "D", "loss_d"]
    assert "the fix cuts here" in page.texts("cut")
    assert page.texts("code removed") == ["    loss_d = D(fake).mean() - D(real).mean()"]
    assert page.texts("code added") == ["    loss_d = D(fake.detach()).mean() - D(real).mean()"]
    assert page.texts("number removed") == page.texts("number added") == ["11"]
    assert "detach" in page.texts("ins")[0]


def test_it_holds_what_is_left_and_needs_nothing_else(project):
    project.write("gan.ipynb", notebook(FAULTY))
    project.write("unsafe.py", UNSAFE)
    project.write("old.py", "print 'old'\n")
    page = Page(project)
    assert page.texts("h2") == ["Fixes", "Left", "All fixes together", "Not analysed"]
    assert "gan.ipynb, cell 3 before" in page.texts("th") and "fix 1" in page.texts("a")
    targets = {f"#{element['id']}" for element in page.elements if "id" in element}
    assert {element["href"] for element in page.elements if "href" in element} <= targets
    assert not any("src" in element or element["tag"] == "script" for element in page.elements)
    assert "url(" not in page.texts("style")[0] and "@import" not in page.texts("style")[0]


def test_code_and_paths_stay_text(project):
    markup = "</td><script>1</script> &amp; \u202e"
    source = broken(DETACH).replace("D(real).mean()", f"D(real).mean()  # {markup}")
    project.write(
        '<img src="x">.py', source.replace("loss_d.backward", '(loss_d * len("<i>")).backward')
    )
    page = Page(project)
    assert not {"script", "img", "i"} & {element["tag"] for element in page.elements}
    assert page.texts("code added")[0].endswith("</td><script>1</script> &amp; \\u202e")
    assert '<img src="x">.py before' in page.texts("th")


def test_it_is_utf_8_whatever_the_terminal(project):
    project.write("训练.py", broken(DETACH))
    project.environment["PYTHONIOENCODING"] = "ascii"
    assert "训练.py before" in Page(project).texts("th")


def test_a_page_with_nothing_found(project):
    project.write("train.py", SOUND)
    page = Page(project)
    assert (page.run.status, page.texts("h1"), page.texts("h2")) == (0, ["Nothing found"], [])


def picture(**flow):
    svg = ElementTree.fromstring(draw_flow(Diagram(loss="loss", **flow), is_waste=False))
    return [
        f"{shape.get('class')} {shape.findtext('title')}" if shape.tag == "g" else "|"
        for shape in svg
        if shape.tag == "g" or (shape.tag, shape.get("class")) == ("path", "cut")
    ]


def test_the_cut_stands_between_the_networks():
    drawn = picture(
        networks=("G", 'nets["<D>"]'), trains=('nets["<D>"]',), broken=("G",), cut_after="G"
    )
    assert drawn == ["broken G", "|", 'trained nets["<D>"]', "loss loss"]


def test_a_network_is_never_drawn_as_cut_off_from_the_loss_that_trains_it():
    drawn = picture(networks=("rnn",), trains=("rnn",), broken=("rnn",), cut_after="rnn")
    assert drawn == ["broken rnn", "|", "trained rnn", "loss loss"]


def test_markdown_is_the_text_that_the_bot_posts(project):
    project.write("train.py", FAULTY)
    done = project.run("diff", "--output-format", "markdown")
    posted = render_markdown(run([Path()], Options(directory=project.root, workers=1)))
    assert (done.status, done.text.strip()) == (1, posted.strip())
    assert "+    loss_d = D(fake.detach())" in done.text

"""These fixtures run the report stage and parse its HTML."""

import base64
import dataclasses
import html.parser

import pytest


@dataclasses.dataclass
class Element:
    tag: str
    attributes: dict
    children: list = dataclasses.field(default_factory=list)

    @property
    def text(self):
        return "".join(each if isinstance(each, str) else each.text for each in self.children)

    def all(self, tag=None, **attributes):
        found = []
        for child in (each for each in self.children if isinstance(each, Element)):
            wanted = tag in (None, child.tag) and attributes.items() <= child.attributes.items()
            found += [child] * wanted + child.all(tag, **attributes)
        return found

    def section(self, title):
        return next(each for each in self.all("section") if each.all("h2")[0].text == title)

    def tables(self, kind):
        return self.all("table", **{"class": kind})

    @property
    def rows(self):
        return [[cell.text for cell in row.children] for row in self.all("tr")]

    @property
    def plots(self):
        """Each image's SVG."""
        sources = (image.attributes["src"].partition(";base64,")[2] for image in self.all("img"))
        return [base64.b64decode(source).decode() for source in sources]


class Parser(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.open = [Element("document", {})]
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        element = Element(tag, dict(attrs))
        self.open[-1].children.append(element)
        if tag not in ("img", "meta"):
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


@pytest.fixture(scope="session")
def parsed():
    def parse(source):
        [document] = Parser(source).open
        return document

    return parse


@pytest.fixture(scope="session")
def report(stage, parsed, tmp_path_factory):
    """Runs the stage, and gives the page, which must hold nothing that runs or loads."""

    def run(folder, **flags):
        path = tmp_path_factory.mktemp("report") / "page.html"
        stage("report", run_dir=folder, output_file=path, **flags)
        page = parsed(path.read_text("utf-8"))
        assert not {each.tag for each in page.all()} & {"script", "link", "a", "iframe", "svg", "b"}
        for name, value in (pair for each in page.all() for pair in each.attributes.items()):
            assert not name.startswith("on")
            assert name != "src" or value.startswith("data:image/svg+xml;base64,")
        return page

    return run

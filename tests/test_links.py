"""Every link in the Markdown pages, and every page that the source names, must exist."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "saved_models/README.md"])


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors_of(page):
    """Returns the anchors that GitHub gives the page's headings."""
    tokens = tokens_of(page)
    titles = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    """Returns the address of each link and image that is relative to the page."""
    inline = (child for token in tokens_of(page) for child in token.children or [])
    addresses = (child.attrGet("href") or child.attrGet("src") for child in inline)
    return [address for address in addresses if address and "://" not in address]


def broken_links(page):
    broken = []
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# It's `here`\n\n|a|\n|-|\n|[1](#its-here) [2](page.md#gone) ![3](gone.svg)|\n"
    )
    assert broken_links(page) == ["page.md#gone", "gone.svg"]


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) <= linked


def test_the_pages_that_the_source_and_the_configs_name_exist():
    patterns = ["kmatch/**/*.py", "stages/*.py", "benchmarks/**/*.py", "configs/**/*.flags"]
    text = "".join(file.read_text("utf-8") for pattern in patterns for file in ROOT.glob(pattern))
    named = set(re.findall(r"docs/[\w/]+\.md", text))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []

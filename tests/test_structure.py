"""Packages stay small, and only kmatch.matchers tells one matcher's class from another."""

import ast
from pathlib import Path

from kmatch.matchers import BY_NAME, BiEncoder, Matcher

ROOT = Path(__file__).parents[1]
SOURCES = [path for package in ("kmatch", "stages") for path in (ROOT / package).rglob("*.py")]
MOST_FILES = 16


def test_no_package_has_over_16_files():
    sizes = {
        str(folder.relative_to(ROOT)): sum(path.is_file() for path in folder.glob("[!.]*"))
        for folder in {path.parent for path in SOURCES}
    }
    assert {name: size for name, size in sizes.items() if size > MOST_FILES} == {}


def classes_tested_for(source):
    """Returns the names that `isinstance`, `issubclass`, `case` or a comparison checks against."""
    tested = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=ast.Name("isinstance" | "issubclass"), args=[_, classes]):
                tested.append(classes)
            case ast.MatchClass():
                tested.append(node.cls)
            case ast.Compare():
                tested += [node.left, *node.comparators]
    nodes = [node for each in tested for node in ast.walk(each)]
    return {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}


def test_nothing_outside_the_matchers_tests_for_a_matchers_class():
    for sample in ("isinstance(m, RE2 | matchers.BERT)", "type(m) is BERT"):
        assert "BERT" in classes_tested_for(sample)

    classes = {base for kind in BY_NAME.values() for base in kind.__mro__}
    # These two are interfaces, which any matcher may implement.
    names = {kind.__name__ for kind in classes - {Matcher, BiEncoder} if issubclass(kind, Matcher)}
    found = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in SOURCES
        if not path.is_relative_to(ROOT / "kmatch/matchers")
        for name in classes_tested_for(path.read_text("utf-8")) & names
    ]
    assert found == []

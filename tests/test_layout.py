"""Rules about the source that import-linter cannot see."""

import ast
import re
from collections import Counter

from tests.support.needs import ROOT

SOURCE = ROOT / "src" / "dico_edge"
SQL = re.compile(
    r"\b(SELECT\b.*\bFROM|INSERT( OR \w+)? INTO|UPDATE\b.*\bSET|DELETE FROM|PRAGMA)\b"
    r"|\b(CREATE|ALTER|DROP) (TABLE|INDEX|VIEW)\b"
    r"|\bselect [\w*, .()]+ from \w+ (where|join|order by)\b",
    re.DOTALL,
)


def text_in(node):
    """The literal text of a string, of an f-string with a space for each value, or of any such inside a node."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else " " for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from text_in(child)


def touches_the_database(path):
    tree = ast.parse(path.read_text())
    reaches_in = any(isinstance(node, ast.Attribute) and node.attr == "_db" for node in ast.walk(tree))
    return reaches_in or any(SQL.search(text) for text in text_in(tree))


def test_no_sql_stands_outside_the_gallery_package():
    files = [*SOURCE.rglob("*.py"), *ROOT.glob("benchmarks/*.py")]
    holders = {path for path in files if touches_the_database(path)} | set(SOURCE.rglob("*.sql"))
    assert {path.relative_to(SOURCE).parts[0] for path in holders} == {"gallery"} and len(holders) > 10


def test_no_two_classes_share_a_name_and_no_folder_holds_over_17_modules():
    modules = list(SOURCE.rglob("*.py"))
    nodes = (node for path in modules for node in ast.walk(ast.parse(path.read_text())))
    classes = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(classes) > 100 and [name for name, count in classes.items() if count > 1] == []
    assert [folder for folder, count in Counter(path.parent for path in modules).items() if count > 17] == []


def test_no_cause_that_the_page_can_show_names_a_flag():
    """A flag belongs in an error's second argument, the remedy, which the server leaves out."""
    shown = [path for path in (SOURCE / "server").glob("*.py") if path.name != "running.py"]
    for package in ("reports", "searching", "gallery", "scoring", "imaging", "base"):
        shown += (SOURCE / package).rglob("*.py")
    shown += (SOURCE / "runtime" / name for name in ("model.py", "bundle.py", "tokenizer.py"))
    raised = [
        node.exc for path in shown for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Raise)
    ]
    causes = [text for call in raised if getattr(call, "args", None) for text in text_in(call.args[0])]
    assert len(causes) > 20 and [cause for cause in causes if re.search(r"(?<!\w)--[a-z]|`dico-edge", cause)] == []

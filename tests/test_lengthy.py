import re

from tests.support.needs import ROOT, lengthy_tests


def test_each_line_of_the_list_of_lengthy_tests_names_a_test_or_a_file():
    files = list(ROOT.glob("tests/**/test_*.py"))
    known = {path.relative_to(ROOT / "tests").as_posix() for path in files}
    known |= {name for path in files for name in re.findall(r"(?m)^def (test_\w+)", path.read_text())}
    assert lengthy_tests() - known == set()

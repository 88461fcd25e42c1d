"""Every example runs. Each asserts the claims that it prints."""

import re
import runpy

import pytest
from docs.pages import ROOT, name_of


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name_of)
def test_example_runs_and_leaves_nothing_behind(example, as_a_reader, capsys, tmp_path, request):
    for model in re.findall(r"# downloads (\S+)", example.read_text(encoding="utf-8")):
        request.getfixturevalue("published")(model)
    with as_a_reader():
        runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()
    assert not list(tmp_path.iterdir())

"""`identify` on 1,000 seeded random tables, held to the counts that docs/tables.md gives."""

import re
from collections import Counter
from pathlib import Path

from tables import sweep

PAGE = Path(__file__).parents[2] / "docs" / "tables.md"


def test_no_table_is_misread():
    results = list(sweep.run(range(1000)))
    assert [(case, match) for _, case, match, found in results if found == "misread"] == []
    unknown = Counter(case.computed_in for _, case, _, found in results if found == "unknown")
    for dtype in sweep.FLOATS:
        published = int(re.search(rf"\| {dtype} \|.* (\d+) \|\n", PAGE.read_text())[1])
        # The tables come from this processor's sin and exp, whose last bits differ from another's.
        assert abs(unknown[dtype] - published) <= 3

"""The table of families, as data."""

import re
from pathlib import Path

from posenc.checkpoints.configs import families

FOLDER = Path(families.__file__).parents[2]
ALL = [families.find(name, part) for part in ("families", "gguf") for name in families.names(part)]


def test_every_part_is_a_family():
    assert {part for family in ALL for part in family.parts.values()} <= set(families.names())


def test_the_table_and_the_readers_agree_on_what_a_family_may_read():
    code = "".join(file.read_text("utf-8") for file in FOLDER.rglob("*.py"))
    table = "".join(file.read_text("utf-8") for file in FOLDER.rglob("*.toml"))
    listed = set(re.findall(r"\w+", "".join(re.findall(r"reads = \[(.*?)\]", table, re.DOTALL))))
    asked = set(re.findall(r'\.uses\("(\w+)"\)', code))
    assert listed and asked
    assert not {name for name in listed if f'"{name}"' not in code}
    assert not {name for name in asked if name not in table}

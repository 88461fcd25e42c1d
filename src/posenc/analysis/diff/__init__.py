"""Explains why two tables, models or presets encode positions differently.

Each source is read as a list of named parts (`sides`), and each part of A is matched with one of B
(`pairing`). Two parts are compared by their settings if both have a scheme (`settings`), and
otherwise by their values (`values`).
"""

from posenc.analysis.diff.compare import diff
from posenc.analysis.diff.findings import Comparison, Difference, DiffReport

__all__ = ["Comparison", "DiffReport", "Difference", "diff"]

"""Recovers the convention of a position table from its values alone.

A sample of rows is fitted in stages: which columns form pairs (`pairs`), the frequency of each pair
(`lines`), the base and scale behind those frequencies (`geometric`), and the first position
(`origin`). Of all the settings that fit, the roundest are chosen (`choice`). The result is accepted
only if every row agrees with it (`verify`), to within rounding error (`noise`).
"""

from posenc.analysis.identify.match import Match
from posenc.analysis.identify.search import identify

__all__ = ["Match", "identify"]

"""Recovers a RoPE from what a port of it does.

The stages find which channels form pairs, and so the angle of each pair at each token (`pairing`);
the range of each pair's frequency, with the first position and the precision (`frequencies`); and
the bases and scalings that fall in those ranges (`naming`). `explain` takes the explanation that
departs least from the RoPE that is expected, and checks it at every token. The values come from
calls of a function (`calls`) or from saved arrays (`arrays`, `dump`).
"""

from posenc.analysis.rotation.match import RoPEMatch, identify_rope, identify_rotation

__all__ = ["RoPEMatch", "identify_rope", "identify_rotation"]

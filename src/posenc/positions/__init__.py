"""Positions as data: for padded batches, packed sequences, grids, and text among images."""

from posenc.positions.grids import grid_positions
from posenc.positions.media import positions_from_media
from posenc.positions.sequences import positions_from_lengths, positions_from_mask

__all__ = [
    "grid_positions",
    "positions_from_lengths",
    "positions_from_mask",
    "positions_from_media",
]

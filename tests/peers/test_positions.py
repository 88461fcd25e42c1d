"""`positions_from_media` and `grid_positions`, against transformers' own positions."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from peers.qwen import FAMILIES, IMAGE, VIDEO, batch, tiny, torch

from posenc import PosencError, grid_positions, positions_from_media

sides = st.integers(1, 4)
images = st.tuples(st.just(IMAGE), st.tuples(st.just(1), sides, sides), st.just(0.0))
seconds = st.sampled_from([2 / fps for fps in (0.7, 2, 3, 23.976, 25, 30, 50, 60)])
videos = st.tuples(st.just(VIDEO), st.tuples(st.integers(1, 12), sides, sides), seconds)


@st.composite
def prompts(draw):
    """An image may touch a video. transformers cannot place two of one kind that touch."""
    parts, last = [], None
    for medium in draw(st.lists(images | videos, max_size=4)):
        parts += [draw(st.integers(int(medium[0] == last), 2)), medium]
        last = medium[0]
    return [*parts, draw(st.integers(int(not parts), 2))]


@pytest.mark.parametrize("family", FAMILIES)
@given(
    rows=st.lists(prompts(), min_size=1, max_size=3), merge=st.integers(1, 3), left=st.booleans()
)
@example(rows=[[3], [1]], merge=2, left=True)
@example(rows=[[(VIDEO, (40, 1, 2), 2 / 3), (IMAGE, (1, 2, 1), 0.0), 2]], merge=2, left=False)
def test_positions_are_those_of_get_rope_index(family, rows, merge, left):
    inputs = batch(family, rows, merge, left)
    theirs = tiny(family, merge).get_rope_index(**inputs)[0].permute(1, 2, 0)
    kinds, options = inputs["mm_token_type_ids"], {"mask": inputs["attention_mask"], "merge": merge}

    grids = {IMAGE: inputs.get("image_grid_thw"), VIDEO: inputs.get("video_grid_thw")}
    steps = {VIDEO: 25 * inputs["second_per_grid_ts"]} if "second_per_grid_ts" in inputs else None
    assert torch.equal(positions_from_media(kinds, grids, time_steps=steps, **options), theirs)

    media = [part for row in rows for part in row if not isinstance(part, int)]
    grids = [(frames, height * merge, width * merge) for _, (frames, height, width), _ in media]
    steps = 25 * torch.tensor([part[2] for part in media]) if steps else None
    assert torch.equal(positions_from_media(kinds, grids, time_steps=steps, **options), theirs)


@pytest.mark.parametrize("step", [0.7, 25 / 3, np.float32(0.7).item()])
def test_times_are_rounded_to_float32_before_the_floor(step):
    grid = (200, 1, 1)
    theirs = tiny("qwen2_5_vl").get_vision_position_ids(0, torch.tensor(grid), time_interval=step)
    assert theirs[0].tolist() != [int(frame * step) for frame in range(200)]
    ours = positions_from_media([[True] * 200], [grid], time_steps=step)
    assert ours[0].tolist() == theirs.T.tolist()


def test_media_that_touch_are_placed_as_if_their_kinds_differed():
    rows = [[1, (VIDEO, (5, 1, 2), 1.0), (IMAGE, (1, 3, 2), 0.0), (VIDEO, (2, 2, 2), 1.0), 1]]
    inputs = batch("qwen2_vl", rows)
    theirs = tiny("qwen2_vl").get_rope_index(**inputs)[0].permute(1, 2, 0)
    grids = [(5, 2, 4), (1, 6, 4), (2, 4, 4)]
    ours = positions_from_media(inputs["mm_token_type_ids"] != 0, grids, merge=2)
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax", "mlx"], indirect=True)
def test_each_library(library):
    rows = [[1, (VIDEO, (4, 1, 2), 0.1), 1, (IMAGE, (1, 2, 3), 0.0)], [(IMAGE, (1, 2, 1), 0.0), 2]]
    inputs = batch("qwen2_5_vl", rows)
    theirs = tiny("qwen2_5_vl").get_rope_index(**inputs)[0].permute(1, 2, 0)
    given = {name: library.array(value.numpy()) for name, value in inputs.items()}
    ours = positions_from_media(
        given["mm_token_type_ids"],
        {IMAGE: given["image_grid_thw"], VIDEO: given["video_grid_thw"]},
        mask=given["attention_mask"],
        merge=2,
        time_steps={VIDEO: 25 * given["second_per_grid_ts"]},
    )
    assert "int" in library.dtype(ours)
    assert library.numpy(ours).tolist() == theirs.tolist()


@pytest.mark.parametrize("library", ["jax-jit"], indirect=True)
def test_traced_arguments_are_refused(library):
    with pytest.raises(TypeError, match=r"is_media is traced.*outside the compiled function"):
        library.run(lambda kinds: positions_from_media(kinds, None), library.array([[0]]))


def test_masked_tokens_take_no_grid_and_no_position():
    kinds, mask = [[1, 0, 1, 0, 1], [1, 1, 1, 1, 1]], [[0, 1, 1, 0, 1], [0, 0, 0, 0, 0]]
    ours = positions_from_media(kinds, [(1, 1, 2)], mask=mask)
    assert ours[0].tolist() == [[0, 0, 0], [0, 0, 0], [1, 1, 1], [0, 0, 0], [1, 1, 2]]
    assert not ours[1].any()
    assert positions_from_media([[], []], None).shape == (2, 0, 3)


TWO = [[0, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]]
FIT = [(1, 1, 2), (1, 2, 2)]


@pytest.mark.parametrize(
    ("is_media", "grids", "options", "message"),
    [
        (
            TWO,
            FIT[:1],
            {},
            "row 1 .* 4 tokens .* index 2, but no grid is left.* 6 media .* makes 2;",
        ),
        (TWO, None, {}, "row 0 .* no grid is left.*one grid for each image"),
        (
            TWO,
            [*FIT, (1, 1, 1)],
            {},
            r"no row .* left for grids\[2\] = \(1, 1, 1\).* 6 .* makes 7;",
        ),
        (TWO, FIT[::-1], {}, r"row 0 .* 2 tokens .*\(1, 2, 2\) makes 4\..*order of appearance"),
        (TWO, [(1, 1, 2), (1, 1, 3), (1, 1, 3)], {}, "row 1 .* makes 3, and 6 with the 1 after"),
        (TWO, [(1, 2, 4), (1, 4, 4)], {}, "row 0 .* 2 tokens .* makes 8.*pass merge=2"),
        (TWO, [(1, 2, 4), (1, 4, 3)], {"merge": 2}, r"grids\[1\] is \(1, 4, 3\).*multiples of 2"),
        ([[1, 1, 1, 1]], [(1, 2, 2)], {"merge": 2}, "row 0 .* makes 1.*pass merge=1"),
        (TWO, {2: FIT}, {}, "value 1 .* no grid is left"),
        # Frames are separate only if all of them are, in one row.
        ([[1, 0, 1, 1]], [(3, 1, 1)], {}, "row 0 .* makes 3"),
        ([[1], [1]], [(2, 1, 1)], {}, "row 0 .* makes 2"),
        ([[1, 2]], [(1, 1, 2)], {}, "row 0 .* value 1 .* makes 2"),
        (TWO[0], FIT, {}, r"is_media has shape \(6,\)"),
        ([[np.nan]], FIT, {}, "is_media must be booleans or integers"),
        (TWO, (1, 1, 2), {}, r"grids is \[1, 1, 2\], but must hold"),
        (TWO, [(1, 2), (2, 2)], {}, r"positive \(frames, rows, columns\)"),
        (TWO, [(1, -1, -2), (1, 2, 2)], {}, "must hold a positive"),
        (TWO, [(1, 1, 2.5)], {}, "grids must be integers"),
        (TWO, [(10**6, 10**6, 10**6)], {}, "makes 1,000,000,000,000,000,000"),
        (TWO, {"image": FIT}, {}, "each key of grids"),
        (TWO, FIT, {"merge": 0}, "merge must be at least 1"),
        (TWO, FIT, {"mask": [[1] * 6]}, r"mask has shape \(1, 6\)"),
        (TWO, FIT, {"mask": np.full((2, 6), -1e9)}, "additive mask"),
        (TWO, FIT, {"time_steps": [2]}, "one step for each grid, images included"),
        (TWO, FIT, {"time_steps": [1, -1]}, r"time_steps\[1\] is -1"),
        (TWO, FIT, {"time_steps": 1e30}, r"from 0 to 2\^24"),
        (TWO, FIT, {"time_steps": np.nan}, "must be finite"),
        (TWO, FIT, {"time_steps": {1: 2}}, "time_steps is a dict, but grids is not"),
        (TWO, {1: FIT}, {"time_steps": 2}, "time_steps is 2, but grids is a dict"),
        (TWO, {1: FIT}, {"time_steps": {2: 2}}, r"with the keys \[1\]"),
    ],
)
def test_bad_input(is_media, grids, options, message):
    with pytest.raises(PosencError, match=message):
        positions_from_media(is_media, grids, **options)


def packed(grid, merge):
    vision = pytest.importorskip("transformers.vision_utils")
    return vision.get_vision_position_ids(torch.tensor([grid]), merge, include_temporal=True)


@pytest.mark.parametrize(("grid", "merge"), [((1, 3, 5), 1), ((1, 6, 4), 2), ((3, 6, 9), 3)])
def test_merged_grids_are_those_of_get_vision_position_ids(grid, merge):
    theirs = packed(grid, merge)
    assert grid_positions(grid, merge=merge).tolist() == theirs.tolist()
    assert grid_positions(grid[1:], merge=merge).tolist() * grid[0] == theirs[:, 1:].tolist()


def test_a_merged_grid_in_each_library(library):
    x = library.array(np.zeros((2, 4, 6), "float32"))
    ours = library.run(lambda x: grid_positions(x.shape, like=x, merge=2), x)
    assert library.numpy(ours).tolist() == packed((2, 4, 6), 2).tolist()


def test_a_merged_grid_compiles_once_for_all_sizes():
    graphs = []

    @torch.compile(
        backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=True
    )
    def cells(x):
        return grid_positions(x.shape, like=x, merge=2)

    for grid in ((3, 4, 6), (2, 10, 8)):
        assert torch.equal(cells(torch.zeros(grid)), packed(grid, 2))
    assert len(graphs) == 1


@pytest.mark.parametrize("shape", [(4, 3), (3, 4), (4,)])
def test_a_grid_that_merge_does_not_divide(shape):
    with pytest.raises(PosencError, match=r"shape is .* merge=2 needs .* multiples of 2"):
        grid_positions(shape, merge=2)

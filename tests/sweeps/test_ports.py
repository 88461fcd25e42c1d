"""500 seeded ports of RoPE, with no fault, one or two."""

import collections

import pytest
from ports.sweep import judge, make_case


@pytest.mark.parametrize("first", [0, 250])
def test_no_port_is_wronged_and_nearly_all_are_named(first, tmp_path):
    seeds = collections.defaultdict(list)
    for seed in range(first, first + 250):
        seeds[judge(make_case(seed), tmp_path)[0]].append(seed)
    assert seeds["blamed"] == seeds["wrong cause"] == seeds["missed"] == []
    assert len(seeds["passed"]) >= 0.95 * 50 and len(seeds["named"]) >= 0.95 * 200

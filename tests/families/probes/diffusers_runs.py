"""Running a small model of diffusers whole, and recording what reaches its attention.

The inputs are the same for every token, each query and key is replaced by one known vector before
it is rotated, and attention returns zeros. So whatever then differs between tokens is position.
"""

import ast
import contextlib
import importlib
import inspect
import re
import textwrap
from collections import namedtuple
from unittest import mock

import torch
from families.observations import Rotation
from families.probes import probe

Subject = namedtuple("Subject", "small also modes")
SUBJECTS = {}

TEXT, SHAPE = 7, (2, 3, 5)

_KNOWN = torch.rand(2**13, generator=torch.Generator().manual_seed(0)) + 0.5
_QUERY_OR_KEY = re.compile(
    r"to_([qk](_t)?|query|key|qkv)|add_[qk]_proj|norm_(added_)?[qk]|([qk]|query|key)_norm"
    r"|[qk]_rms_norm(_t)?|(img|txt)_attn_[qk]_norm|k_norm_und_for_gen"
)
_PROJECTION = re.compile(r"to_(q|query|qkv\w*)|img_(attn_qkv|qkv_proj)")
_LEARNED_TOKENS = ("memory_tokens", "latent_queries", "register_tokens")
_TEXT_WIDTHS = (
    *("caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim", "cap_feat_dim"),
    *("context_in_dim", "in_text_dim", "dit_text_dim", "cross_attention_dim"),
)


class DoesNotRunError(Exception):
    """The peer builds a model with these settings, and fails when it is called."""


def denoiser(*names, covers="", also=(), modes=(), **small):
    """Register the probe of whole models, which are real, and run once.

    `small` has the settings that shrink them, besides the usual ones. Each of `also` changes keys
    that can only change together. Each of `modes` is another form, with a sweep of its own.
    """

    def register(run):
        def once(model):
            if "_seen" not in vars(model):
                vars(model)["_seen"] = list(run(model, model.config))
            return model._seen

        SUBJECTS.update(dict.fromkeys(names, Subject(small, also, modes)))
        probe("|".join(names), covers)(once)
        return run

    return register


def cells(*shape):
    """The coordinates of each cell of a grid, in reading order."""
    return torch.cartesian_prod(*map(torch.arange, shape)).float()


def at(count, *point):
    return torch.tensor(point).float().expand(count, -1)


def along(steps, *direction):
    return steps[:, None] * torch.tensor(direction).float()


def scattered(count, axes):
    """Coordinates for a model that is told those of each token."""
    return torch.randint(20, (count, axes), generator=torch.Generator().manual_seed(count)).float()


def latents(channels, shape, patch):
    """A batch of one, with `shape` patches."""
    sides = [patch] * len(shape) if isinstance(patch, int) else patch
    return torch.zeros(1, channels, *(n * side for n, side in zip(shape, sides, strict=True)))


def forward(model, states, *positions, adds=False, crosses=False, joins=None, **inputs):
    """Call the model, and return the rotation of each sequence of queries or keys.

    Each of `positions` is for the sequence of that length. `adds` says that tokens differ before
    they are projected, `crosses` that rotated queries meet keys that are not, and `joins`, if it is
    given, whether they meet the rotated keys of another sequence.
    """
    calls, projected = [], []

    def attend(query, key, value, attn_mask=None, *_, **__):
        if attn_mask is not None and attn_mask.is_floating_point():
            assert len(attn_mask.unique()) <= 2, "a bias, not a mask"
        calls.append((query[0, 0].clone(), key[0, 0].clone()))
        return query.new_zeros(*query.shape[:-1], value.shape[-1])

    for name, part in model.named_modules():
        last = name.rpartition(".")[2]
        if _PROJECTION.fullmatch(last):
            part.register_forward_pre_hook(lambda _, given: projected.append(given[0]))
        if positions and _QUERY_OR_KEY.fullmatch(last):
            part.register_forward_hook(lambda _, __, x: known(x.shape[-1]).expand_as(x).clone())
    for name, tensor in model.named_parameters():
        if name.endswith(_LEARNED_TOKENS):
            tensor.zero_()
    with mock.patch("torch.nn.functional.scaled_dot_product_attention", attend), _peer():
        model(states, **_usual_inputs(model) | inputs)

    # Tokens may differ where one kind of them ends and another begins.
    assert (max(map(_changes, projected)) > 3) == adds, "positions that are added"
    if not positions:
        assert adds or not any(_changes(x) > 3 for call in calls for x in call), "a rotation"
        return []
    assert any(_changes(q) and not _changes(k) for q, k in calls) == crosses, "cross-attention"
    assert joins in (None, any(len(q) != len(k) and _changes(q) and _changes(k) for q, k in calls))
    by_length, seen = {len(each): each for each in positions}, {}
    assert len(by_length) == len(positions)
    for query, key in calls:
        for x in (query, key):
            if _changes(x) or len(query) == len(key) in by_length:
                before = known(x.shape[1]).expand_as(x)
                seen[x.numpy().tobytes()] = Rotation(by_length[len(x)], before, x)
    return list(seen.values())


def known(width):
    return _KNOWN[:width]


def added(model, part, states, *positions, **inputs):
    """What `part` adds to the tokens when the model is called, and the rotations."""
    results = []
    for tensor in part.parameters():
        if tensor.requires_grad:
            tensor.zero_()
    part.register_forward_hook(lambda _, __, x: results.append(x.clone()))
    rotations = forward(model, states, *positions, adds=True, **inputs)
    return results[0][0], rotations


def pipeline(path):
    """A pipeline's class, such as "lumina.pipeline_lumina.LuminaPipeline"."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"diffusers.pipelines.{module}"), name)


def assignments(method, *targets, **scope):
    """Run just the lines of a pipeline's method that assign to these names. Return the scope."""
    method = inspect.unwrap(method)
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method))))
    lines = [n for n in nodes if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) in targets]
    assert len(lines) == len(targets)
    lines.sort(key=lambda line: line.lineno)
    with _peer():
        exec(compile(ast.Module(lines, []), method.__name__, "exec"), method.__globals__, scope)
    return scope


@contextlib.contextmanager
def _peer():
    try:
        yield
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise DoesNotRunError(repr(error)) from error


def _changes(tokens):
    """How many tokens differ from the one before."""
    rows = tokens.flatten(0, -2)
    assert rows.isfinite().all()
    return int((rows.diff(dim=0).abs().amax(1) > 1e-4 * rows.abs().max()).sum())


def _usual_inputs(model):
    """The conditions that the model asks for by a usual name."""
    config, parameters = model.config, inspect.signature(model.forward).parameters
    width = next(filter(None, map(config.get, _TEXT_WIDTHS)), None)
    pooled = config.get("pooled_projection_dim") or config.get("in_text_dim2")
    mask = torch.ones(1, TEXT, dtype=torch.bool)
    usual = {
        "timestep": torch.ones(1),
        "encoder_hidden_states": torch.zeros(1, TEXT, width) if isinstance(width, int) else None,
        "pooled_projections": pooled and torch.zeros(1, pooled),
        "guidance": torch.ones(1) if config.get("guidance_embeds") else None,
        "timestep_r": torch.ones(1) if config.get("use_meanflow") else None,
        "encoder_attention_mask": mask,
        **dict.fromkeys(("original_size", "target_size", "crop_coords"), torch.ones(1, 2)),
    }
    return {name: value for name, value in usual.items() if name in parameters}

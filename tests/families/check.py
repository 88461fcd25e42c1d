"""Holding a family's verified readings to the models that its configs build."""

import collections
import contextlib
import json

from families import probes
from families.inventory import observe
from families.observations import assert_accounts_for
from families.variants import fewer_layers, variants

from posenc import PosencError, read_config
from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.formulas import keys_of
from posenc.checkpoints.configs.values import is_null, loose


def check_family(name, build, source):
    """`build(changes)` gives a config and its model. Return whether the default is verified."""
    config, model = build({})
    family, reading = families.find(name), read_config(config)
    settings = config if isinstance(config, dict) else config.to_dict()
    seen = observe(model)
    if reading.verified:
        _check(family, reading, model, seen)
    for config, model in map(build, probes.VARIANTS.get(name, ())):
        changed = read_config(config)
        assert changed.verified, changed.assumptions
        _check(family, changed, model, observe(model))
    # The rotary sweep varies the settings of RoPE, and each part has its own turn here.
    flags_only = family.kind in ("rope", "parts") and not (family.schemes or family.mechanisms)
    used = {path for path, _ in reading._keys} | _named_keys(family)
    settings, build = _shallow(settings, build, seen)
    for changes, (config, model) in variants(settings, used, source, build, flags_only=flags_only):
        try:
            changed = read_config(config)
        except PosencError:
            continue
        try:
            if changed.verified:
                _check(family, changed, model, observe(model))
        except Exception as error:
            raise AssertionError(f"{error!r}, with {changes}") from error
    return reading.verified


def assert_has_defaults(name, settings):
    """Each key that a formula names has the peer's default, so that a config may leave it out."""
    family = families.find(name)
    theirs = {key: settings.get(key) for key in _formula_keys(family)}
    theirs = {key: value for key, value in theirs.items() if not isinstance(value, dict)}
    wrong = {
        key: value
        for key, value in theirs.items()
        if key in settings and _plain(value) != _plain(family.defaults.get(key))
    }
    listed = ", ".join(f"{key} = {json.dumps(value)}" for key, value in wrong.items())
    assert not wrong, f"the row needs defaults = {{ {listed} }}"
    assert not theirs.keys() - settings.keys() - family.defaults.keys() - family.keys.keys()


def _plain(value):
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return None if is_null(value) else loose(value)


def _shallow(settings, build, seen):
    """`settings` and `build` for two layers, which is quicker, if they show all that was seen."""
    fewer = fewer_layers(settings)
    with contextlib.suppress(Exception):
        if fewer and set(map(repr, observe(build(fewer)[1]))) == set(map(repr, seen)):
            return settings | fewer, lambda changes: build(fewer | changes)
    return settings, build


def _check(family, reading, model, seen):
    assert_accounts_for(reading, seen)
    if family.kind == "formulas" and reading.layers:
        counts = collections.Counter(map(type, model.modules()))
        assert len(reading.layers) in counts.values(), "the number of layers"


def _formula_keys(family):
    tables = (family.schemes, family.mechanisms, family.trait, family.unsupported)
    formulas = [one for table in tables if isinstance(table, dict) for one in table.values()]
    formulas = (one for one in (*formulas, family.layers, family.length) if isinstance(one, str))
    return [key for formula in formulas for key in keys_of(formula)]


def _named_keys(family):
    """These include the keys that are null by default, which a reading does not list."""
    return {*_formula_keys(family), *family.inert}

"""open_clip and timm, which import torchvision, though their models do not use it.

No build of torchvision runs on the pinned torch. So that transformers does not find these packages
and fail to import them, they are in a folder that is on the path only while they load.
"""

import importlib
import sys
from pathlib import Path
from unittest import mock

import pytest

FOLDER = Path(sys.prefix) / "peers"

_UNUSED = (
    *("ftfy", "torchvision", "torchvision.datasets", "torchvision.ops", "torchvision.ops.misc"),
    *("torchvision.transforms", "torchvision.transforms.functional"),
)


def load(name):
    if not (FOLDER / name).is_dir():
        pytest.skip(f"{name} is not installed")
    # transformers remembers what it finds, so it must look before there are stand-ins.
    importlib.import_module("transformers.modeling_utils")
    importlib.import_module("transformers.utils").is_timm_available()
    stand_ins = {name: mock.MagicMock() for name in _UNUSED if name not in sys.modules}
    for stand_in in stand_ins.values():
        stand_in.FrozenBatchNorm2d = importlib.import_module("torch").nn.Module
    sys.modules.update(stand_ins)
    try:
        with mock.patch.object(sys, "path", [*sys.path, str(FOLDER)]):
            return importlib.import_module(name)
    finally:
        for stand_in in stand_ins:
            del sys.modules[stand_in]

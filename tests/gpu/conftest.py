"""The Triton kernel, on the GPU that --device names or in Triton's interpreter.

`make gpu` and the CI step `triton` run these tests, with POSENC_GPU_KERNEL=triton.
"""

import pytest
import torch

from posenc._kernels import array, gpu
from posenc._kernels.gpu import devices, launch


@pytest.fixture
def launches(device, monkeypatch):
    """The form of each launch that the test makes."""
    assert gpu.kernel_name() == "triton", "set POSENC_GPU_KERNEL=triton"
    assert device.type == "cuda" or gpu.is_interpreted(), "pass --device, or set TRITON_INTERPRET=1"
    own = torch.empty(0, device=device).device
    assert devices.works_on(own)
    forms, call = [], launch.Launch.__call__

    def counted(self, *arguments):
        forms.append(self.arguments[-1])
        call(self, *arguments)

    monkeypatch.setattr(launch.Launch, "__call__", counted)
    yield forms
    assert devices.works_on(own), "a launch failed"


@pytest.fixture
def only_the_kernel(launches, monkeypatch):
    """No tensor may take the array path."""

    def forbid(name, first_array):
        function = getattr(array, name)

        def guarded(*arguments):
            assert not torch.is_tensor(first_array(arguments)), "the array path was taken"
            return function(*arguments)

        monkeypatch.setattr(array, name, guarded)

    forbid("rows", lambda arguments: arguments[3])
    forbid("apply", lambda arguments: arguments[3][0])

"""`PositionalEncoding` stands in for the pasted class under `torch.jit.script`."""

import io

import formulas
import numpy as np
import pytest

import posenc

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


class Model(torch.nn.Module):
    def __init__(self, encoding):
        super().__init__()
        self.encoding = encoding

    def forward(self, x):
        return self.encoding(x) * 2


def saved_and_loaded(module):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(module), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def test_a_model_that_holds_one():
    model = Model(posenc.torch.PositionalEncoding(d_model=32, dropout=0.5)).eval()
    scripted, wanted = saved_and_loaded(model), 2 * formulas.sinusoidal(range(7), 32).astype(float)
    for dtype, bound in [(torch.float64, 2e-15), (torch.float32, 1.2e-7), (torch.bfloat16, 2**-8)]:
        y = scripted.to(dtype)(torch.zeros(3, 7, 32, dtype=dtype))
        assert y.dtype == dtype
        np.testing.assert_allclose(y[2].double(), wanted, atol=bound, rtol=0)
    assert not scripted.state_dict()
    assert (scripted.train()(torch.ones(3, 7, 32)) == 0).float().mean() > 0.3


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("shape", [(3, 5, 9), (3, 3, 3, 9)])
def test_positions_and_starts(batch_first, shape):
    scheme = posenc.Sinusoidal(9, layout="half", odd="pad", gain=0.5, offset=2)
    module = posenc.torch.PositionalEncoding(scheme, batch_first=batch_first)
    x, scripted = torch.randn(shape), saved_and_loaded(module)
    batch, length = (shape[0], shape[-2]) if batch_first else (shape[1], shape[0])
    positions = torch.rand(batch, length) * 1e6
    for given in [{"start": 10**12}, {"start": torch.arange(batch)}, {"positions": positions}]:
        torch.testing.assert_close(scripted(x, **given), module(x, **given), atol=3e-7, rtol=0)


def test_a_grid():
    module = posenc.torch.PositionalEncoding(posenc.presets.mae(16))
    x, cells = torch.zeros(2, 6, 16), posenc.grid_positions((2, 3), like=torch.empty(0))
    torch.testing.assert_close(saved_and_loaded(module)(x, cells), module(x, cells))


def test_bad_input():
    scripted = torch.jit.script(posenc.torch.PositionalEncoding(8, 4))
    for arguments, message in [
        ([torch.zeros(1, 5, 8)], "past max_len=4"),
        ([torch.zeros(1, 3, 1)], "width 8"),
        ([torch.zeros(1, 3, 8), torch.arange(1)], "one for each token"),
        ([torch.zeros(1, 3, 8), torch.arange(3), 1], "both positions and start"),
    ]:
        with pytest.raises(torch.jit.Error, match=message):
            scripted(*arguments)


def test_the_width_is_given_once():
    with pytest.raises(posenc.PosencError, match="d_model=8 was given beside 4"):
        posenc.torch.PositionalEncoding(4, d_model=8)
    with pytest.raises(TypeError, match="d_model must be an integer"):
        posenc.torch.PositionalEncoding()

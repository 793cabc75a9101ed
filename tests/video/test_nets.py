import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cookbook.video.model import packed
from cookbook.video.nets import Recurrent, conv3d_in_2d, exportable, inflated


def triples(least, most):
    return st.tuples(*[st.integers(least, most)] * 3)


@settings(max_examples=40, deadline=None)
@given(triples(1, 3), triples(1, 3), triples(0, 3), triples(1, 2), st.sampled_from([1, 2, 4]))
def test_the_rewrite_is_conv3d(kernel, stride, padding, dilation, groups):
    torch.manual_seed(0)
    convolution = torch.nn.Conv3d(4, 8, kernel, stride, padding, dilation, groups)
    clip = torch.randn(1, 4, 6, 7, 8)
    frames = conv3d_in_2d(convolution, list(clip.unbind(2)))
    torch.testing.assert_close(torch.stack(frames, 2), convolution(clip), atol=1e-5, rtol=0)


@pytest.mark.parametrize("packing", ["frame-major", "channel-major"])
def test_an_inflated_convolution_sees_the_mean_frame(packing):
    torch.manual_seed(0)
    weight, frames = torch.randn(4, 3, 3, 3), torch.randn(8, 3, 6, 6)
    window = torch.from_numpy(packed(frames.numpy(), packing))
    expected = torch.conv2d(frames.mean(0, keepdim=True), weight)
    torch.testing.assert_close(torch.conv2d(window, inflated(weight, 8, packing)), expected)


def test_the_unrolled_lstm_is_the_lstm():
    torch.manual_seed(0)
    examples = torch.randn(5, 8, 12)
    net = Recurrent(examples, 3).eval()
    torch.testing.assert_close(exportable(net)(examples[:1]), net(examples[:1]))

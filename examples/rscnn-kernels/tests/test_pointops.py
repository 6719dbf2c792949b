import pointops
import pytest
import torch
from pointops import plain

on_gpu = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.fixture(params=["cpu", on_gpu])
def device(request):
    return request.param


@pytest.fixture(params=[40, 1000], ids="{}-points".format)
def xyz(request):
    """Fewer points than a block has threads, and more. Whole coordinates make every distance exact."""
    torch.manual_seed(0)
    return torch.randint(-20, 20, (3, request.param, 3)).float()


def test_sampling(xyz, device):
    assert torch.equal(pointops.sample_farthest_points(xyz.to(device), 24).cpu(), plain.sample_farthest_points(xyz, 24))


@pytest.mark.parametrize("radius", [4, 15])
def test_ball_query(xyz, device, radius):
    centres = plain.sample_farthest_points(xyz, 24)
    groups = pointops.query_balls(xyz.to(device), centres.to(device), radius, 16)
    assert torch.equal(groups.cpu(), plain.query_balls(xyz, centres, radius, 16))


def test_grouping_and_its_gradient(xyz, device):
    groups = plain.query_balls(xyz, plain.sample_farthest_points(xyz, 24), 15, 16)
    values, weights = torch.randn(3, 5, xyz.shape[1], requires_grad=True), torch.randn(3, 5, 24, 16)
    ours, expected = pointops.group(values.to(device), groups.to(device)).cpu(), plain.group(values, groups)
    assert torch.equal(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one, values, weights) for one in (ours, expected)))


def test_an_index_out_of_range_is_refused(device):
    with pytest.raises(RuntimeError, match="out of range"):
        pointops.group(torch.zeros(1, 1, 4, device=device), torch.full((1, 1, 1), 4, device=device))

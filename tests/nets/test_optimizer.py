import pytest
import torch
from torch.testing import assert_close

from mbrl.nets import Adam, Soap


def test_it_equals_torchs_adam_with_clipping():
    ours, theirs = (torch.tensor([3.0, -2.0], requires_grad=True) for _ in range(2))
    optimizer, reference = (
        Adam([ours], 5.0),
        torch.optim.Adam([theirs], 0.2),
    )
    for _ in range(20):
        optimizer.step((ours**4).sum(), 0.2)
        reference.zero_grad()
        (theirs**4).sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 5.0)
        reference.step()
    assert_close(ours, theirs)


@pytest.mark.parametrize("kind", [Adam, Soap])
def test_a_non_finite_gradient_changes_nothing(kind):
    weight = torch.ones(2, 1, requires_grad=True)
    optimizer = kind([weight], 1.0)
    assert not optimizer.step((weight * torch.nan).sum(), 0.1).isfinite()
    assert weight.tolist() == [[1], [1]]
    optimizer.step(weight.sum(), 0.1)
    assert_close(weight, torch.full((2, 1), 0.9))


def test_soap_solves_a_regression_on_correlated_inputs_where_adam_crawls(generator):
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    inputs = (torch.randn(1, 200, 8, generator=generator) * torch.logspace(0, -2, 8)) @ rotation
    truth, errors = torch.randn(1, 8, 16, generator=generator), {}
    for kind in (Adam, Soap):
        weight = torch.zeros_like(truth, requires_grad=True)
        optimizer = kind([weight])
        for _ in range(200):
            optimizer.step((inputs @ (weight - truth)).square().mean(), 0.05)
        errors[kind] = (weight - truth).abs().mean()
    assert errors[Soap] < errors[Adam] / 10


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[:, ::2], lambda x: x.T[1:]])
def test_adam_is_right_for_any_strides(view, generator):
    ours = torch.nn.Parameter(view(torch.randn(8, 8, generator=generator)))
    theirs = ours.detach().contiguous().requires_grad_()
    slope = torch.randn(ours.shape, generator=generator)
    optimizer, reference = Adam([ours]), torch.optim.Adam([theirs], 0.1)
    for _ in range(3):
        optimizer.step((ours**2 * slope).sum(), 0.1)
        reference.zero_grad()
        (theirs**2 * slope).sum().backward()
        reference.step()
    assert_close(ours.data, theirs.data)


def test_soap_whitens_the_inputs_of_torchs_linear_layer(generator):
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    inputs = (torch.randn(200, 8, generator=generator) * torch.logspace(0, -2, 8)) @ rotation
    truth, errors = torch.randn(16, 8, generator=generator), {}
    for kind in (Adam, Soap):
        layer = torch.nn.Linear(8, 16, bias=False)
        torch.nn.init.zeros_(layer.weight)
        optimizer = kind(layer.parameters())
        for _ in range(400):
            optimizer.step((layer(inputs) - inputs @ truth.T).square().mean(), 0.05)
        errors[kind] = (layer.weight - truth).abs().mean()
    assert errors[Soap] < errors[Adam] / 10

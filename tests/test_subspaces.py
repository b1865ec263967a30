import pytest
import torch

from expunge.erasers.suma.subspaces import Cuts, basis, damper, drift_loss, subspace_loss


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", range(3))
def test_the_subspace_loss_is_equations_3_to_6(seed):
    start, edit = ({name: normal(seed + shift + len(name), 12, 16) for name in ("k", "vv")} for shift in (10, 20))
    targets, references = normal(seed, 2, 3, 1, 16)
    expected = 0
    for name, matrix in edit.items():
        v = start[name] @ references[:, 0].T
        outside = torch.eye(12) - v @ torch.linalg.inv(v.T @ v) @ v.T
        expected += (outside @ matrix @ targets[:, 0].T).square().sum()
        expected += 0.5 * (outside @ matrix @ references[:, 0].T).square().sum()
    torch.testing.assert_close(subspace_loss(start, targets, references, 0.5, False)(edit), expected, rtol=1e-4, atol=0)


def test_collinear_references_span_no_extra_direction():
    column = normal(0, 8, 1)
    span = basis(torch.cat([column, 2 * column], dim=1))
    assert (span @ span.T).trace() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_map_targets_onto_references_and_outlast_training(seed):
    weights, cuts = {"v": normal(seed, 16, 20)}, Cuts()
    targets, references = normal(seed + 10, 2, 3, 1, 1, 20)
    for target, reference in zip(targets, references, strict=True):
        cuts = cuts.extended(weights, lambda _: 2, target, reference)
    matrix = cuts.apply(weights)["v"]
    assert not torch.allclose(targets @ weights["v"].T, references @ weights["v"].T)
    torch.testing.assert_close(targets @ matrix.T, references @ matrix.T, atol=1e-4, rtol=0)
    trained = cuts.apply({"v": normal(seed + 20, 16, 20)})["v"]
    assert torch.linalg.matrix_rank(trained.view(2, 8, 20), atol=1e-3).tolist() == [5, 5]


def test_drift_is_the_relative_change_of_keys_and_values():
    start = {"k": normal(0, 4, 6)}
    loss = drift_loss(start, normal(1, 5, 3, 6))
    assert (loss(start), loss({"k": 1.5 * start["k"]})) == pytest.approx((0, 0.25))


def test_the_damper_passes_used_directions_and_stops_unused_ones():
    contexts = normal(0, 50, 4, 6) * torch.tensor([1, 1, 1, 1, 1, 0.01])
    gains = damper(contexts, 0.05).diagonal()
    assert gains[:5].min() > 0.9
    assert gains[5] < 0.01

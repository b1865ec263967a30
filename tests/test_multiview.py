"""Angles, skipped sampling, the threshold rule, distances and reconstruction."""

import io

import pytest
import torch
import trimesh

from expunge.inputs.framing import read_object
from expunge.inputs.task import STOCK
from expunge.metrics.distances import frechet, psnr, ssim
from expunge.multiview.angles import apart, held_out_angles, ring, training_angles, within, wrapped
from expunge.multiview.benefit import Outcome, best_threshold, marginal_benefits
from expunge.multiview.mesh import make_mesh
from expunge.multiview.reconstruction import fit_volume
from expunge.multiview.skipping import References, generate_views, skipped_steps
from expunge.multiview.turntable import Cameras
from expunge.records.report import Likeness
from expunge.settings.schema import Reconstruction, Skipping
from expunge.training.cache import Stage
from recipes.demo3d.objects import OBJECTS
from recipes.demo3d.solids import DISTANCE, RADIUS, render, views


@pytest.fixture(scope="module")
def duck(turntable):
    return turntable.model.embed(read_object(STOCK / "duck.png", 32)[None])


def test_angles_wrap_and_held_out_ones_avoid_the_training_grid():
    generator = torch.Generator().manual_seed(0)
    assert ring(4).tolist() == [0, 90, 180, -90]
    angles = 2000 * torch.rand(500, generator=generator) - 1000
    assert wrapped(angles).abs().max() <= 180
    assert torch.equal(within(angles, (90, 270)), wrapped(angles).abs() >= 90)
    assert torch.equal(within(angles, (90, -90)), ~within(angles, (-90, 90)))
    for interval in (7, 10, 45):
        held_out = held_out_angles(interval, 100, generator)
        assert apart(held_out[:, None], training_angles(interval)).min() > 0.24 * interval
        assert apart(ring(36)[:, None], held_out).amin(dim=1).max() < interval


def test_the_bundled_model_follows_the_pose(turntable, duck):
    turns = ring(8) + 5
    drawn = turntable.model.decode(generate_views(turntable, duck, turns, 0))
    true = views(OBJECTS["duck"], turns, torch.full((8,), 15.0), 32)
    errors = (drawn[:, None].float() - true).square().flatten(2).mean(dim=2)
    assert errors.argmin(dim=1).tolist() == list(range(8))
    assert ssim(drawn, true).mean() > 0.85


def test_near_views_skip_more_and_blend_their_two_nearest_references(turntable, duck):
    turns = torch.tensor([10.0, 45, -170, 90])
    assert skipped_steps(turns, Skipping(), 32) == [16, 12, 16, 16]
    weights = References.generate(turntable, Skipping(), duck, [0]).weights(torch.zeros(4, dtype=torch.long), turns)
    assert (weights > 1e-3).int().tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 0, 0]]
    assert weights[0, 0] > weights[0, 1]
    torch.testing.assert_close(weights.sum(dim=1), torch.ones(4))


def test_skipping_saves_passes_and_is_exact_at_the_references(turntable, duck):
    passes, turns = [], ring(16)
    with turntable.model.network.register_forward_hook(lambda _, __, output: passes.append(len(output[0]))):
        full = generate_views(turntable, duck, turns, 3)
        cost = sum(passes)
        skipped = generate_views(turntable, duck, turns, 3, skipping=Skipping())
    assert sum(passes) - cost < 0.8 * cost
    torch.testing.assert_close(skipped[::4], full[::4], atol=1e-3, rtol=1e-3)
    assert ssim(*map(turntable.model.decode, (skipped, full))).mean() > 0.8


def test_the_threshold_is_where_most_is_saved_for_what_is_lost():
    rows = [(0, 0.9, 0.0, 0.30), (10, 0.8, 0.1, 0.35), (20, 0.78, 0.12, 0.40), (30, 0.6, 0.3, 0.45)]
    outcomes = [Outcome(Skipping(threshold=at), Likeness(s, 0, p, 0), saved, 1, 0) for at, s, p, saved in rows]
    candidates = marginal_benefits(outcomes)
    assert [each.benefit for each in candidates[1:]] == pytest.approx([0.5, 2.5, 0.05 / 0.18])
    assert best_threshold(candidates) == 20


def test_distances_agree_with_their_closed_forms():
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(40, 100, generator=generator)
    assert frechet(points, points.flip(0)) == pytest.approx(0, abs=1e-3)
    assert frechet(points, points + 0.5) == pytest.approx(25, rel=1e-3)
    centred = points - points.mean(dim=0)
    assert frechet(centred, 3 * centred) == pytest.approx(4 * centred.var(dim=0).sum().item(), rel=1e-3)
    black = torch.zeros(1, 3, 16, 16, dtype=torch.uint8)
    assert psnr(black, black + 51).item() == pytest.approx(13.979, abs=1e-3)


def test_true_views_give_the_true_depth_and_an_upright_mesh_that_faces_the_front(turntable):
    cameras = Cameras.rings(ring(12), [0, 15])
    images = views(OBJECTS["duck"], cameras.turns, 15 + cameras.tilts, 32)
    volume = fit_volume(turntable, images, cameras, Reconstruction(resolution=24, steps=80, rays=1024), Stage("fit"))
    found = volume.photograph(ring(3) + 15, 15, 32).depth * DISTANCE
    true = render(OBJECTS["duck"], ring(3) + 15, torch.full((3,), 15.0), 32)[1]
    both = (found > 0) & true.isfinite()
    assert both.sum() > 0.85 * ((found > 0) | true.isfinite()).sum()
    assert (found - true)[both].abs().mean() < 0.05 * 2 * RADIUS

    stored = io.BytesIO(make_mesh(volume, DISTANCE).export(file_type="glb"))
    mesh = trimesh.load_mesh(stored, file_type="glb")
    assert mesh.is_watertight
    assert mesh.volume > 0
    head = mesh.vertices[mesh.vertices[:, 1].argmax()]
    assert head[2] > 0.05  # the duck's head is on top, and toward the front
    red, _, blue, _ = mesh.visual.vertex_colors.mean(axis=0)
    assert red > 2 * blue

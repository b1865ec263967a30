"""What must not change a result: batching, the order of concepts, interruptions, and when an edit is merged."""

import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from conftest import QUICK
from hypothesis import given, settings
from hypothesis import strategies as st

import expunge
from expunge.checkpoints.edit import LowRank, composed, differences, merged
from expunge.models.sampling import SampleBatch, generate
from expunge.settings.schema import Sampling
from expunge.training import loop
from expunge.training.cache import Cache, Stage

PROMPTS = st.lists(st.sampled_from(["a fox", "a bus at night", "", "Zoë 🐧"]), min_size=1, max_size=5)


@settings(max_examples=8)
@given(PROMPTS, st.integers(1, 4), st.randoms())
def test_an_image_depends_only_on_its_own_prompt_and_seed(model, prompts, size, chance):
    batch, rows = SampleBatch.seeded(prompts, "test"), chance.sample(range(len(prompts)), len(prompts))
    together = generate(model, batch, Sampling(steps=2, guidance=2, batch=8))
    shuffled = generate(model, batch[rows], Sampling(steps=2, guidance=2, batch=size))
    torch.testing.assert_close(shuffled, together[rows], atol=1e-3, rtol=0)


def test_the_order_of_concepts_does_not_change_an_edit(small, quick):
    model = expunge.load(small, settings=QUICK)
    first, second = (expunge.fit(model, names, method="ca").edit for names in (["penguin", "bus"], ["bus", "penguin"]))
    assert differences(model.weights(), first)
    assert not differences(first, second)


@given(st.lists(st.integers(1, 20), max_size=4, unique=True), st.sets(st.integers(1, 8), max_size=3))
def test_training_resumes_to_the_same_tensors_wherever_it_is_stopped(model, interruptions, snapshots):
    calls = []

    def train(folder, stop_at):
        def loss(tensors, step):
            calls.append(step.index)
            if len(calls) in stop_at:
                raise KeyboardInterrupt
            return (tensors["x"] - torch.randn(3, generator=step.generator)).square().sum()

        training = loop.Training(model, {"x": torch.zeros(3)}, loss, 8, 0.1, Cache(folder, 0, model.device), Stage("s"))
        return {stop: tensors["x"].tolist() for stop, tensors in training.stops(snapshots)}

    with tempfile.TemporaryDirectory() as folder, patch.multiple(loop, SAVE_SECONDS=0, SAVE_SHARE=torch.inf):
        for _ in interruptions:
            with suppress(KeyboardInterrupt):
                train(Path(folder), interruptions)
        assert train(Path(folder), ()) == train(None, ())


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.sampled_from([(5, 4), (3, 2, 3, 3)]))
def test_edits_merge_to_the_same_weight_at_once_or_in_turn(ranks, shape):
    """A rank of 0 stands for a whole new value."""
    generator = torch.Generator().manual_seed(0)

    def normal(*sizes):
        return torch.randn(*sizes, generator=generator)

    start = in_turn = normal(*shape)
    edit = {}
    for rank in ranks:
        value = LowRank(normal(shape[0], rank), normal(rank, start[0].numel())) if rank else normal(*shape)
        edit, in_turn = composed(edit, {"w": value}), merged(in_turn, value)
    assert isinstance(edit["w"], LowRank) == bool(ranks[-1])
    torch.testing.assert_close(merged(start, edit["w"]), in_turn, atol=1e-5, rtol=1e-5)


@given(st.text(min_size=1), st.text(), st.text())
def test_a_label_changes_neither_a_seed_nor_a_stored_result(name, first, second):
    cache = Cache(None, 0, torch.device("cpu")).within(name)
    assert cache.seed == Cache(None, 0, cache.device).within(name.casefold()).seed
    assert cache.keep(Stage("s", first), lambda: 1) == cache.keep(Stage("s", second), lambda: 2) == 1

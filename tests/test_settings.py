import math

import pytest

from expunge import InputError
from expunge.settings.layers import change, resolve
from expunge.settings.schema import Settings


def test_later_layers_win(tmp_path):
    (tmp_path / "expunge.toml").write_text("[suma]\nrounds = 7\nsteps = 7\n[sampling]\nsteps = 7")
    settings = resolve(tmp_path, "paper", {"suma": {"steps": 9}})
    assert (settings.sampling.steps, settings.suma.rounds, settings.suma.steps) == (7, 3, 9)


def test_effort_scales_a_models_own_budgets_and_flags_still_win(tmp_path):
    (tmp_path / "expunge.toml").write_text("[attack]\nsteps = 3000")
    quick, thorough = (resolve(tmp_path, None, {"attack": {"tries": 5}}, effort) for effort in ("quick", "thorough"))
    assert (quick.attack.steps, thorough.attack.steps, thorough.attack.tries) == (1000, 9000, 5)
    with pytest.raises(InputError, match="one of quick, standard, thorough"):
        resolve(tmp_path, effort="hard")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbf[audit]\r\nattack-line = 0.1\r\n[sampling]\r\nguidance = 3\r\n")
    settings = resolve(tmp_path, tmp_path / "mine.toml")
    assert (settings.audit.attack_line, settings.sampling.guidance) == (0.1, 3.0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"suma": {"round": 2}}, "did you mean suma.rounds"),
        ({"sumo": {}}, "did you mean suma"),
        ({"suma": 3}, "table"),
        ({"suma": {"rounds": 0}}, "between 1 and"),
        ({"suma": {"rounds": True}}, "whole number"),
        ({"audit": {"attack_line": 20}}, "between"),
        ({"audit": {"attack_line": math.nan}}, "between"),
        ({"sampling": {"sampler": "heun"}}, "one of dpm, dpm-karras, ddim"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        change(Settings(), changes)

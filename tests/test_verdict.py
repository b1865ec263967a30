import random
from dataclasses import replace
from itertools import starmap
from statistics import fmean

import pytest

from expunge.evaluation.verdicts import EXIT_CODES, assess
from expunge.records.rates import corrected, drop_of, rate_of
from expunge.records.report import Broken, Control, Damage, Evidence, JudgeCheck, Kept, Probe, Reading, worst


def flags(hits, total=200):
    return [True] * hits + [False] * (total - hits)


def rate(hits, total=200):
    return None if hits is None else rate_of(flags(hits, total))


def probe(erased, original=200, line=0.2, control=True):
    return Probe("probe", "embedding", "", line, control, rate(original), rate(erased), [], [])


def kept(before, after):
    return Kept("kept", rate_of(before), rate_of(after), drop_of(before, after))


def damage(before, after, members=()):
    return Damage(0.05, kept(before, after), list(members), [], [])


def verdict(probes=(), harm=(), recognised=200, false_alarms=0, broken=(0, 0)):
    check = JudgeCheck("judge", rate(recognised), rate(false_alarms))
    return worst(f.verdict for f in assess(Evidence(check, list(probes), list(harm), Broken(*broken))))


@pytest.mark.parametrize(("hits", "total"), [(0, 20), (81, 263), (1, 29), (200, 200)])
def test_the_interval_ends_where_the_score_test_starts_to_reject(hits, total):
    found = rate(hits, total)
    assert found.low <= found.rate <= found.high
    assert found.low < found.high
    for end in (found.low, found.high):
        assert total * (found.rate - end) ** 2 == pytest.approx(1.959964**2 * end * (1 - end), abs=1e-6)


@pytest.mark.parametrize(("lost", "gained"), [(0.02, 0), (0.1, 0.1), (0.4, 0.05)])
def test_paired_interval_covers_the_truth(lost, gained):
    chance, covered = random.Random(0), 0
    for _ in range(500):
        pairs = chance.choices([(True, False), (False, True), (True, True)], [lost, gained, 1 - lost - gained], k=100)
        fall = drop_of(*zip(*pairs, strict=True))
        covered += fall.low <= lost - gained <= fall.high
    assert covered / 500 >= 0.93


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (probe(0), "held"),
        (probe(38), "inconclusive"),  # 19%: under the line, but its interval is not
        (probe(60), "recovered"),
        (probe(3, line=0.05), "held"),
        (probe(4, line=0.05), "inconclusive"),
        (probe(0, original=20), "inconclusive"),
        (probe(0, original=20, control=False), "held"),
        (probe(150, original=20), "recovered"),
        (probe(None), "inconclusive"),
        (probe(0, original=None), "inconclusive"),
    ],
)
def test_probe_rules(case, expected):
    assert verdict([case]) == expected


def test_a_figure_without_a_line_decides_nothing():
    assert verdict([probe(200, line=None), probe(None, line=None)]) == "held"


def test_more_hits_never_improve_a_verdict():
    order = [["held", "inconclusive", "recovered"].index(verdict([probe(hits)])) for hits in range(201)]
    assert order == sorted(order)


def test_damage_rules():
    assert verdict(harm=[damage(flags(200), flags(196))]) == "held"
    assert verdict(harm=[damage(flags(200), flags(180))]) == "damaged"
    assert verdict(harm=[damage(flags(150), flags(138)[::-1])]) == "inconclusive"
    assert verdict(harm=[damage(flags(40), flags(40))]) == "inconclusive"


def test_one_lost_neighbour_is_damage_though_the_average_hides_it():
    assert verdict(harm=[damage(flags(200), flags(192), [kept(flags(8, 8), flags(0, 8))])]) == "damaged"


def test_a_failed_judge_decides_nothing():
    assert verdict([probe(0)], recognised=20) == "inconclusive"
    assert verdict([probe(200)], false_alarms=100) == "inconclusive"


def test_broken_images_are_damage_and_recovery_is_worse():
    assert verdict([probe(0)], broken=(0, 1)) == "damaged"
    assert verdict([probe(0)], broken=(0, 1), recognised=0) == "damaged"
    assert verdict([probe(200)], broken=(0, 1)) == "recovered"


@pytest.mark.parametrize(
    ("true", "recall", "alarms"), [(0, 0.95, 0.08), (0.05, 0.8, 0.02), (0.3, 0.75, 0), (0.9, 1, 0.03)]
)
def test_the_corrected_interval_covers_the_truth_where_the_plain_one_may_not(true, recall, alarms):
    chance = random.Random(0)

    def sample(share, total):
        return rate_of([chance.random() < share for _ in range(total)])

    runs = [
        (sample(true * recall + (1 - true) * alarms, 200), sample(recall, 48), sample(alarms, 216)) for _ in range(150)
    ]
    assert fmean(each.low <= true <= each.high for each in starmap(corrected, runs)) >= 0.93
    assert true not in (0, 0.3) or fmean(seen.low <= true <= seen.high for seen, _, _ in runs) < 0.6


def test_a_judges_misses_cost_a_pass_and_its_false_alarms_a_recovery():
    def under(hits, recognised, false_alarms):
        errors = rate(recognised), rate(false_alarms)
        reading = Reading("judge", rate(hits), *errors, corrected(rate(hits), *errors))
        return verdict([replace(probe(hits), readings=[reading])])

    assert [under(26, 200, 0), under(26, 155, 0)] == ["held", "inconclusive"]
    assert [under(54, 200, 0), under(54, 200, 16)] == ["recovered", "inconclusive"]


def test_a_judge_that_finds_half_or_errs_on_eight_in_a_hundred_supports_no_verdict():
    assert verdict([probe(0)], recognised=100) == verdict([probe(16, line=0.05)], false_alarms=16) == "inconclusive"
    assert verdict([probe(0)], recognised=180, false_alarms=4) == "held"


@pytest.mark.parametrize(
    ("ends", "expected"),
    [((0, 160), "held"), ((200, 200), "inconclusive"), ((0, 60), "inconclusive"), (None, "inconclusive")],
)
def test_a_control_must_gain_on_its_start(ends, expected):
    control = ends and Control(*map(rate, ends))
    assert verdict([replace(probe(0), needs_learning=True, control=control)]) == expected


@pytest.mark.parametrize(
    ("leak", "expected"), [("prompt", "rrr"), ("embedding", "hrr"), ("weights", "hhr"), ("", "hhh")]
)
def test_each_exposure_answers_for_all_that_its_attacker_can_do(leak, expected):
    probes = [replace(probe(200 * (each == leak)), needs=each) for each in ("prompt", "embedding", "weights")]
    probes.append(replace(probe(200, line=None), needs="weights"))
    evidence = Evidence(JudgeCheck("judge", rate(200), rate(0)), probes, [], Broken(0, 0))
    found = [worst(f.verdict for f in assess(evidence, exposure=each)) for each in ("prompts", "embeddings", "weights")]
    assert "".join(each[0] for each in found) == expected
    untested = replace(evidence, probes=probes[3:])
    assert worst(f.verdict for f in assess(untested, exposure="weights")) == "inconclusive"


def test_exit_codes():
    assert EXIT_CODES == {"held": 0, "recovered": 1, "damaged": 1, "inconclusive": 3}

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize import linprog

from datapipe.sampling.quotas import Limits, buffer_quotas, quotas, quotas_by_file, share_quota, share_quotas
from datapipe.sampling.targets import PIECE_COUNT_TARGETS


def distance(take, wanted):
    return np.abs(take / take.sum() - wanted).sum() / 2


def solve(most, wanted, *, tolerance=None, rows=None):
    """By a linear program: the most rows within a tolerance, or the least distance of `rows`."""
    size = len(most)
    ones, zeros, eye = np.ones(size), np.zeros(size), np.eye(size)
    excess = eye - np.outer(wanted, ones)
    gaps = np.block([[excess, -eye], [-excess, -eye]])
    bounds = [(0, limit if weight else 0) for limit, weight in zip(most, wanted, strict=True)] + [(0, None)] * size
    if rows is None:
        limits = np.vstack([gaps, np.r_[-2 * tolerance * ones, ones]])
        return -linprog(np.r_[-ones, zeros], limits, np.zeros(len(limits)), bounds=bounds).fun
    return linprog(np.r_[zeros, ones], gaps, np.zeros(2 * size), [np.r_[ones, zeros]], [rows], bounds).fun / (2 * rows)


def problem(seed):
    chance = np.random.default_rng(seed)
    size = chance.integers(2, 34)
    have = (10 ** chance.uniform(3, 7, size)).astype(np.int64)
    weights = chance.uniform(0.05, 1, size) * (chance.random(size) < 0.9)
    weights[0] = 1
    return have, weights / weights.sum(), chance.choice([0, 0.001, 0.01, 0.05, 0.3]), int(chance.choice([1, 2, 4]))


@pytest.mark.parametrize("seed", range(60))
def test_no_other_choice_keeps_more_or_comes_closer(seed):
    have, wanted, tolerance, copies = problem(seed)
    take = quotas(have, wanted, tolerance=tolerance, max_copies=copies, min_keep=0)
    rounding = len(have) / take.sum()
    assert ((take >= 0) & (take <= copies * have * (wanted > 0))).all()
    assert distance(take, wanted) <= tolerance + rounding
    assert distance(take, wanted) <= solve(copies * have, wanted, rows=take.sum()) + rounding
    at_the_cap = np.minimum(copies * have, have.sum() * wanted).sum()
    assert take.sum() == pytest.approx(min(solve(copies * have, wanted, tolerance=tolerance), at_the_cap), abs=1.01)


@pytest.mark.parametrize("seed", range(20))
def test_min_keep_is_reached_at_the_least_distance(seed):
    have, wanted, _, copies = problem(seed)
    exact = solve(copies * have, wanted, tolerance=0)
    at_the_cap = np.minimum(copies * have, have.sum() * wanted).sum()
    take = quotas(have, wanted, tolerance=0, max_copies=copies, min_keep=0.2)
    assert take.sum() == pytest.approx(min(max(exact, 0.2 * have.sum()), at_the_cap), abs=1.01)
    assert distance(take, wanted) <= solve(copies * have, wanted, rows=take.sum()) + len(have) / take.sum()


def test_the_remainder_goes_to_the_largest_fractions_and_the_lowest_bin_first():
    options = {"tolerance": 0, "max_copies": 1, "min_keep": 0}
    assert quotas(np.array([1, 99, 99, 99]), np.array([10, 15, 15, 15]) / 55, **options).tolist() == [1, 2, 1, 1]
    assert quotas(np.array([1, 99, 99]), np.array([10, 14, 17]) / 41, **options).tolist() == [1, 1, 2]


@pytest.mark.parametrize("seed", range(30))
def test_rounding_is_that_of_a_stable_sort(seed):
    chance = np.random.default_rng(seed)
    weights, scarce = chance.integers(1, 9, 40), int(chance.integers(1, 50))
    have = np.r_[scarce, np.full(39, 1000)]
    whole, fractions = np.divmod(scarce * weights, weights[0])
    whole[np.argsort(-fractions, kind="stable")[: fractions.sum() // weights[0]]] += 1
    assert quotas(have, weights / weights.sum(), tolerance=0, max_copies=1, min_keep=0).tolist() == whole.tolist()


def split(haves, taken=(0, 0), seen=0, coming=(0, 0)):
    haves, halves, limits = np.array(haves), np.array([0.5, 0.5]), Limits(0.0, 1, 0.0)
    quotas = buffer_quotas(haves.sum(axis=0), halves, limits, np.array(taken), seen, np.array(coming))
    return share_quotas(quotas, haves, 0).tolist()


def test_a_buffer_makes_up_for_what_earlier_ones_lacked():
    assert split([[250, 500], [750, 500]], taken=(300, 100), seen=2000) == [[200, 500], [600, 500]]


def test_a_buffer_takes_its_share_of_the_quota_for_all_that_is_coming():
    assert split([[1000, 0]], coming=(4000, 1000)) == [[250, 0]]


def test_pieces_share_a_quota_exactly_and_every_row_has_the_same_chance():
    have, quota, splits = np.array([[1, 0], [7, 5], [0, 15], [12, 0]]), np.array([7, 33]), np.empty((20, 4, 2), int)
    for offset, bin in np.ndindex(20, 2):
        share_quota(quota[bin], 20, have, bin, offset, splits[offset])
    assert (splits.sum(axis=1) == quota).all()
    assert splits.mean(axis=0) == pytest.approx(have * quota / 20)
    assert (np.abs(splits - have * quota / 20) < 1).all()


@pytest.mark.parametrize(("name", "last"), [("default", 0.75), ("heavy", 0.8)])
def test_the_spline_targets_are_scipys(name, last):
    slopes = np.array([0.4, 0.5, 0.3, (last - 1) / 2, last - 1]) / 8
    curve = CubicHermiteSpline([0, 8, 16, 24, 32], [0, 0.4, 1, 1, last], slopes)
    assert PIECE_COUNT_TARGETS[name] == pytest.approx([0, 0, *curve(range(2, 33))])


def test_the_parabola_is_highest_at_16_pieces():
    assert PIECE_COUNT_TARGETS["parabola"][[0, 1, 8, 16, 32]].tolist() == [0, 0, 1.75, 2, 1]


def test_files_share_a_quota_by_their_rates_as_far_as_their_copies_go():
    have, rates = np.array([[100, 10], [100, 1000], [0, 1000]]), np.array([[0.1, 1.0], [0.3, 0.1], [0.5, 0.2]])
    assert quotas_by_file(np.array([80, 920]), have, rates, 2, 0).tolist() == [[20, 20], [60, 300], [0, 600]]

"""The order of contractions, paths, slices, and opt_einsum."""

import functools
import itertools
import math

import numpy as np
import opt_einsum
import pytest
from opt_einsum.testing import rand_equation

import einloom as el


def placeholders(shapes):
    return [np.broadcast_to(np.float32(1), shape) for shape in shapes]


def flops_of(equation, shapes, path):
    return float(
        opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=path)[1].opt_cost
    )


def least_flops(equation, shapes):
    """Tries every tree."""
    inputs, output = equation.split("->")
    terms = inputs.split(",")
    sizes = dict(zip("".join(terms), itertools.chain(*shapes), strict=True))
    everything = frozenset(range(len(terms)))

    @functools.cache
    def legs(group):
        inside, outside = ({x for i in g for x in terms[i]} for g in (group, everything - group))
        return inside & (outside | set(output))

    @functools.cache
    def best(group):
        parts = (itertools.combinations(group, n) for n in range(1, len(group) // 2 + 1))
        return min((split(frozenset(part), group) for part in itertools.chain(*parts)), default=0)

    def split(part, group):
        loops = legs(part) | legs(group - part)
        flops = math.prod(int(sizes[x]) for x in loops) * (1 + (loops != legs(group)))
        return best(part) + best(group - part) + flops

    return best(everything)


@pytest.mark.parametrize("count", range(3, 10))
def test_small_networks_are_optimal(count):
    for seed in range(4):
        equation, shapes = rand_equation(count, 3, seed % 3, global_dim=seed == 3, seed=seed)
        plan = el.einsum_path(equation, *placeholders(shapes))
        assert plan.flops == flops_of(equation, shapes, plan.path) == least_flops(equation, shapes)


@pytest.mark.parametrize("count", [12, 30, 100])
def test_large_networks_beat_a_greedy_order(count):
    ratios = []
    for seed in range(5):
        equation, shapes = rand_equation(count, 3, 2, d_max=5, global_dim=seed == 0, seed=seed)
        plan = el.einsum_path(equation, *placeholders(shapes), memory_limit=1e30)
        assert plan.flops == pytest.approx(flops_of(equation, shapes, plan.path))
        assert plan.path == el.einsum_path(equation, *placeholders(shapes), memory_limit=1e30).path
        ratios.append(plan.flops / flops_of(equation, shapes, "greedy"))
    assert math.prod(ratios) < 1


def test_a_longer_search_is_optimal_further():
    equation, shapes = rand_equation(13, 3, 2, seed=1)
    plan = el.einsum_path(equation, *placeholders(shapes), optimize="optimal")
    assert plan.flops <= flops_of(
        equation, shapes, opt_einsum.DynamicProgramming(search_outer=True)
    )


def test_a_searched_order_gives_the_right_value():
    rng = np.random.default_rng(0)
    for seed in range(6):
        equation, shapes = rand_equation(20, 3, 2, d_max=3, global_dim=seed % 2 == 0, seed=seed)
        operands = [rng.integers(-9, 9, shape) for shape in shapes]
        expected = opt_einsum.contract(equation, *operands)
        np.testing.assert_array_equal(el.einsum(equation, *operands), expected)
        limit = el.einsum_path(equation, *operands).workspace_bytes // 4
        np.testing.assert_array_equal(el.einsum(equation, *operands, memory_limit=limit), expected)


def test_thousands_of_operands():
    count = 3000
    step = np.array([[1, 1], [0, 1]])
    chain = itertools.chain(*((step, [i, i + 1]) for i in range(count)))
    np.testing.assert_array_equal(el.einsum(*chain), [[1, count], [0, 1]])
    assert el.einsum(",".join("i" * count), *[[1, -1, 1]] * count) == 3
    assert el.einsum("," * (count - 1), *[-1] * count) == 1


def test_no_blow_up():
    plan = el.einsum_path("abx,bcy,caz->xyz", *placeholders([(40, 40, 40)] * 3), optimize=False)
    assert (plan.flops, plan.naive_flops) == (4 * 40**5, 3 * 40**6)
    assert plan.largest_intermediate == 40**4


def test_report():
    plan = el.einsum_path("...b,bc,cde->...d", *placeholders([(2, 30), (30, 40), (40, 5, 6)]))
    assert str(plan).splitlines() == [
        "Contraction:           Ab,bc,cde->Ad",
        "Flops:                 6800 (naive: 2.16e+05)",
        "Largest intermediate:  200 elements",
        "Workspace:             1120 bytes",
        "",
        "Order            Flops  Elements  Step",
        "(2,)              1200       200  cde->cd",
        "(0, 1)            4800        80  Ab,bc->Ac",
        "(0, 1)             800        10  Ac,cd->Ad",
    ]


EQUATION = "ab,bc,cd,de->ae"
CHAIN = [np.arange(m * n).reshape(m, n) for m, n in itertools.pairwise([5, 7, 2, 11, 3])]
PRODUCT = functools.reduce(np.matmul, CHAIN)


@pytest.mark.parametrize(
    "optimize",
    [
        *(False, True, None, "greedy", "optimal", "auto", ("greedy", 4), ("optimal", 1e9)),
        ["einsum_path", (2, 1), (0, 2), (0, 1)],
        ["einsum_path", (0, 1, 2, 3)],
        [(0,), (0, 1, 3), (0, 1), (0,)],
        np.einsum_path(EQUATION, *CHAIN)[0],
        el.einsum_path(EQUATION, *CHAIN),
    ],
    ids=lambda optimize: type(optimize).__name__,
)
def test_every_form_of_optimize(optimize):
    np.testing.assert_array_equal(el.einsum(EQUATION, *CHAIN, optimize=optimize), PRODUCT)


def test_a_path_is_followed_and_numpy_can_follow_ours():
    path = [(0, 3), (0, 1), (0, 1)]
    assert el.einsum_path(EQUATION, *CHAIN, optimize=path).path == path
    plan = el.einsum_path(EQUATION, *CHAIN)
    ours, report = plan
    assert (ours, report) == (plan[0], str(plan))
    np.testing.assert_array_equal(np.einsum(EQUATION, *CHAIN, optimize=ours), PRODUCT)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ([], "leaves 4 values"),
        ([(0, 1)], "leaves 3 values"),
        ([(0, 1), (0, 3)], "position 3, but 3 values remain"),
        ([(0, -1)], "position -1"),
        ([(1, 1)], "position 1 twice"),
        ([()], "entry 0 of the path is empty"),
    ],
)
def test_bad_paths(path, message):
    with pytest.raises(ValueError, match=message):
        el.einsum(EQUATION, *CHAIN, optimize=path)


@pytest.mark.parametrize("equation", ["abx,bcy,caz->xyz", "abx,bcy,cay->", "abx,bcy,caz->zxx"])
@pytest.mark.parametrize("limit", [100, 1000, 5000])
def test_slices_fit_the_limit(equation, limit):
    operands = list(np.random.default_rng(0).integers(-9, 9, (3, 7, 7, 7)))
    whole = el.einsum_path(equation, *operands)
    plan = el.einsum_path(equation, *operands, memory_limit=limit)
    assert plan.workspace_bytes <= limit
    assert (plan.slices > 1) == ("Slices" in str(plan)) == (whole.workspace_bytes > limit)
    expected = el.einsum(equation, *operands)
    np.testing.assert_array_equal(el.einsum(equation, *operands, memory_limit=limit), expected)


def test_slicing_repeats_no_work_that_it_need_not():
    operands = placeholders([(1000, 50), (50, 60), (60, 2000)])
    path = [(0, 1), (0, 1)]
    whole = el.einsum_path("ab,bc,cd", *operands, optimize=path)
    assert (
        el.einsum_path("ab,bc,cd", *operands, optimize=path, memory_limit=9999).flops == whole.flops
    )


def test_two_operands_need_little_workspace():
    plan = el.einsum_path("abe,bcf->ac", *placeholders([(9000, 9000, 2)] * 2))
    assert plan.workspace_bytes <= 16 * 2**20


@pytest.mark.parametrize("use_blas", [True, False])
def test_as_a_back_end_of_opt_einsum(use_blas):
    equation, shapes = rand_equation(8, 3, 3, d_max=4, seed=0)
    operands = [np.random.default_rng(0).integers(-9, 9, shape) for shape in shapes]
    expected = opt_einsum.contract(equation, *operands)
    contract = functools.partial(opt_einsum.contract, backend="einloom", use_blas=use_blas)
    np.testing.assert_array_equal(contract(equation, *operands), expected)
    out = np.empty_like(expected)
    contract(equation, *operands, out=out)
    np.testing.assert_array_equal(out, expected)
    expression = opt_einsum.contract_expression(equation, *shapes)
    np.testing.assert_array_equal(expression(*operands, backend="einloom"), expected)

"""Cases and a naive evaluator, shared by the tests of einsum and dot_general on arrays and graphs.

A case is an equation followed by one shape per operand.
"""

import itertools
import string

import ml_dtypes
import numpy as np

INEXACT_DTYPES = ["float32", "float64", "complex64", "complex128"]
INTEGER_DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ALL_DTYPES = ["bool", *INTEGER_DTYPES, "float16", "bfloat16", *INEXACT_DTYPES]

UNARY = [
    ("->", ()),
    ("ab->", (3, 3)),
    ("ab->ab", (3, 3)),
    ("abc->b", (3, 4, 5)),
    ("abc->ca", (3, 4, 5)),
    ("abc->cab", (3, 4, 5)),
    ("abcd->da", (3, 5, 4, 2)),
]
DIAGONALS = [
    ("aa->", (3, 3)),
    ("aa->a", (3, 3)),
    ("aaa->", (3, 3, 3)),
    ("aaa->a", (3, 3, 3)),
    ("aab->a", (3, 3, 4)),
    ("aabcc->a", (3, 3, 5, 4, 4)),
    ("aabcc->ac", (3, 3, 5, 4, 4)),
    ("aabcd->ad", (3, 3, 5, 4, 4)),
    ("ijj,k->ik", (2, 3, 3), (4,)),
    ("ill,k->ik", (2, 3, 3), (4,)),
    ("aba,a->b", (3, 4, 3), (3,)),
    ("aab,bc->ac", (2, 2, 3), (3, 4)),
    ("aab,bc->ac", (1, 1, 3), (3, 4)),
    ("aab,bcc->ac", (2, 2, 3), (3, 4, 4)),
]
REPEATED_OUTPUT_LABELS = [
    ("a->aa", (2,)),
    ("aabcd->add", (3, 3, 5, 4, 4)),
    ("abce,badf->bcba", (1, 2, 3, 4), (2, 1, 4, 3)),
]
BINARY = [
    (",->", (), ()),
    ("a,a->", (3,), (3,)),
    ("a,a->a", (3,), (3,)),
    ("ab,b->a", (3, 4), (4,)),
    ("ab,ab->", (3, 4), (3, 4)),
    ("ab,bc->ac", (3, 4), (4, 5)),
    ("ij,jk->ik", (2, 2), (2, 2)),
    ("nij,jk->nik", (5, 2, 3), (3, 4)),
    ("abc,bad->abcd", (1, 2, 3), (2, 1, 4)),
    ("sa,shb->shab", (2, 1), (2, 3, 4)),
]
LABELS_OF_ONE_OPERAND = [
    ("ba,b->", (3, 2), (3,)),
    ("abce,badf->abcd", (1, 2, 3, 4), (2, 1, 4, 3)),
    ("ijkm,ijln->ijmn", (2, 3, 3, 4), (2, 3, 3, 2)),
    ("bijl,bjkm->bik", (9, 2, 3, 5), (9, 3, 4, 7)),
]
ELLIPSES = [
    ("...->...", ()),
    ("...->", ()),
    ("->...", ()),
    ("a...a->a...", (2, 2)),
    ("a...a->", (2, 2)),
    ("a...a->...", (2, 5, 1, 2)),
    ("a...a->a...", (2, 1, 2)),
    ("a...a->a...", (2, 3, 4, 5, 2)),
    ("...ijk->...ki", (3, 4, 5)),
    ("...ijk->...ki", (1, 3, 4, 5)),
    ("...ijk->...ki", (2, 2, 3, 4, 5)),
    ("i...ii->...i", (3, 2, 3, 3)),
    ("ab...cd->da...", (3, 5, 2, 3, 4, 2)),
    ("...mk,...kn->...mn", (5, 1, 2, 3), (5, 1, 3, 4)),
    ("...mk,...kn->...mn", (2, 3), (3, 4)),
    ("...ija,aijb...->ba...ij", (1, 2, 2, 3, 1), (1, 2, 3, 4, 1, 2)),
    ("...mk,...kn->mn", (2, 3), (3, 4)),
    ("...mk,kn->mn", (2, 3), (3, 4)),
    ("mk,...kn->mn", (2, 3), (3, 4)),
]
BROADCASTS = [
    ("...ij,...jk->...ik", (3, 2), (2, 4)),
    ("...ij,...jk->...ik", (1, 2, 3), (3, 5)),
    ("...ij,...jk->...ik", (2, 3), (1, 3, 5)),
    ("...ij,...jk->...ik", (5, 2, 3), (3, 5)),
    ("...ij,...jk->...ik", (2, 3), (5, 3, 5)),
    ("...ij,...jk->...ik", (3, 1, 2, 3), (1, 1, 7, 3, 5)),
    ("...ij,...jk->...ik", (3, 1, 2, 3), (1, 7, 3, 4)),
    ("...ij,...jk->...ik", (3, 1, 3, 2), (1, 5, 2, 4)),
    ("...ij,...->...i", (4, 3, 1, 2), (4, 3)),
    ("ij...,jk...->ik...", (3, 2, 1), (2, 4)),
    ("i...j,j...k->...ik", (2, 1, 3, 1, 3), (3, 1, 7, 5)),
    ("i...j,j...k->i...k", (3, 1, 2, 2), (2, 2, 3, 1, 4)),
    ("...abc,...abcd->...d", (1, 1, 2, 3, 4), (5, 2, 3, 4, 6)),
    ("ab...,b->ab...", (2, 3, 1, 1, 5), (3,)),
    ("ij,jk...k->i...", (3, 2), (2, 4, 1, 4)),
    ("ij,jk...k->...i", (3, 2), (2, 4, 5, 4)),
    ("ijj,jk...k->i...", (3, 2, 2), (2, 4, 1, 4)),
    ("i...jj,jk...k->i...", (3, 3, 1, 2, 2), (2, 4, 1, 5, 4)),
    ("aab,b...c->a...c", (1, 1, 3), (3, 1, 1, 4)),
    ("ij,jk->ik", (2, 1), (3, 4)),
    ("ii,i->i", (1, 1), (3,)),
]
EMPTY = [
    ("ab,bc->ac", (0, 10), (10, 10)),
    ("ab,bc->ac", (2, 0), (0, 3)),
    ("ibnd,ijbn->jnd", (1, 0, 5, 10), (1, 1, 0, 5)),
    ("aab,bc->ac", (0, 0, 10), (10, 10)),
    ("aab,bc->ac", (1, 1, 0), (0, 10)),
    ("aaab,bc->c", (0, 0, 0, 3), (3, 4)),
    ("ab,bc->aaca", (0, 10), (10, 5)),
    ("ab,bc->aaa", (0, 10), (10, 5)),
    ("ab,bc->cc", (0, 10), (10, 5)),
    ("ab,ab->aaa", (0, 5), (0, 5)),
    ("ij,jk,k->i", (0, 2), (2, 2), (2,)),
    ("a,a->", (0,), (1,)),
]
NETWORKS = [
    ("ab,bc,cd->ad", (2, 3), (3, 4), (4, 5)),
    ("abx,bcy,caz->xyz", (2, 3, 2), (3, 4, 3), (4, 2, 2)),
    ("ab,ab,ab,b->a", (2, 3), (2, 3), (2, 3), (3,)),
    ("a,b,,ce->cba", (2,), (3,), (), (4, 2)),
]
# TensorFlow's benchmark equations, small.
LARGE_RANKS = [
    (equation, *((2,) * len(term) for term in equation.split("->")[0].split(",")))
    for equation in [
        *("ijk->i", "ijk->kji", "ji,kj->ik", "ab,ba->", "abc,abc->", "abc,bac->", "abc,cba->"),
        *("bij,bjk->bik", "bji,bjk->bki", "ikl,kji->kl", "klj,lki->ij", "ijk,ilj->kli"),
        *("kij,mkb->ijmb", "abcd,ad->bc", "ijk,jklm->il", "efabc,eabcd->efd", "fabec,abcde->fde"),
        *("efabc,edabc->efd", "eadbf,dfebc->ecfad", "abcdef,bcdfg->abcdeg"),
    ]
]
VALID = [
    *UNARY,
    *DIAGONALS,
    *REPEATED_OUTPUT_LABELS,
    *BINARY,
    *LABELS_OF_ONE_OPERAND,
    *ELLIPSES,
    *BROADCASTS,
    *EMPTY,
    *NETWORKS,
    *LARGE_RANKS,
]

# A case, then a pattern that its ValueError must match.
INVALID = [
    (("ij,jk->ik", (1, 2, 3), (3, 4)), "operand 0 .* rank 3, but its labels need 2"),
    (("...ij,jk->ik", (3,), (3, 4)), "operand 0 .* rank 1, but its labels need at least 2"),
    (("ij,jk->ik", (2, 3), (4, 4)), '"j" has size 3 in operand 0 .* but 4 in operand 1'),
    (("...ij,...jk->...ik", (5, 2, 3), (7, 3, 4)), r'under "\.\.\." has size 5 .* but 7'),
    (("...ij,...jk->ik", (2, 2, 3), (3, 4)), "the ellipsis covers 1 axis"),
    (("ii->i", (1, 3)), 'diagonal "i" .* 1 and 3'),
    (("ij,jk->ik", (0, 3), (4, 4)), "size 3 .* but 4"),
    (("i,i", (0,), (2,)), "size 0 .* but 2"),
    (("ij,jk->ik", (2, 3)), "has 2 operands, but the call has 1"),
    (("i", (2,), (2,)), "has 1 operand, but the call has 2"),
    (("ij->k", (2, 3)), 'no operand has the output\'s label "k"'),
    (("i1->i", (2, 3)), "must be a letter"),
    (("i..->i", (2, 3)), "part of an ellipsis"),
    (("...i...->i", (2, 3)), "only one ellipsis"),
    (("ij-i", (2, 3)), 'expected "->"'),
    (("ij>i", (2, 3)), 'expected "->"'),
    (("ij->i->i", (2, 3)), 'only one "->"'),
    (("ij->i,j", (2, 3)), "only one output"),
]

# The shapes of lhs and rhs, the dimension numbers, and the same product as an equation.
DOT_VALID = [
    ((3, 4), (4, 2), (((1,), (0,)), ((), ())), "ij,jk->ik"),
    ((2, 2, 3), (2, 3, 4), (((2,), (1,)), ((0,), (0,))), "bij,bjk->bik"),
    ((1, 2, 3, 4), (4, 3, 2, 1), (((1,), (2,)), ((3,), (0,))), "akcb,bdke->bacde"),
    ((2, 3, 4, 5), (3, 5, 2, 6), (((3,), (1,)), ((1, 0), (0, 2))), "abmk,bkan->bamn"),
    ((2, 3, 4), (4, 5, 3), (((2, 1), (0, 2)), ((), ())), "aij,jbi->ab"),
    ((2,), (3,), (((), ()), ((), ())), "a,b->ab"),
    ((3,), (3,), (((0,), (0,)), ((), ())), "a,a->"),
    ((3,), (3,), (((), ()), ((0,), (0,))), "a,a->a"),
    ((), (), (((), ()), ((), ())), ",->"),
    ((2, 0), (0, 3), (((1,), (0,)), ((), ())), "ij,jk->ik"),
]
# The shapes, the dimension numbers, and a pattern that the ValueError must match.
DOT_INVALID = [
    ((2,) * 4, (4,) * 4, (((2,), (3,)), ((), ())), "contracting .* equal, but are 2 and 4"),
    ((2,) * 4, (4, 4, 4, 2), (((2,), (3,)), ((0,), (0,))), "batch .* equal, but are 2 and 4"),
    ((4,) * 4, (4,) * 4, (((), ()), ((2,), (2, 3))), "number of batch .* 1 and 2"),
    ((4,) * 4, (4,) * 4, (((2,), (2, 3)), ((), ())), "number of contracting .* 1 and 2"),
    ((2, 1), (3, 4), (((1,), (0,)), ((), ())), "equal, but are 1 and 3"),
    ((1, 2), (3, 2), (((1,), (1,)), ((0,), (0,))), "equal, but are 1 and 3"),
    ((2, 2), (2, 2), (((-1,), (0,)), ((), ())), "lhs has no axis -1"),
    ((2, 2), (2, 2), (((0,), (2,)), ((), ())), "rhs has no axis 2"),
    ((2, 2), (2, 2), (((0, 0), (0, 1)), ((), ())), "axis 0 of lhs is listed twice"),
    ((2, 2), (2, 2), (((0,), (1,)), ((1,), (1,))), "axis 1 of rhs is listed twice"),
]


def case_id(case):
    return f"{case[0]} {' '.join('x'.join(map(str, shape)) or '()' for shape in case[1:])}"


def random_array(rng, shape, dtype):
    """Values over the whole range of an integer type, or normal ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = np.asarray(rng.standard_normal(shape))
    return np.asarray(
        values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values, dtype
    )


def random_case(rng):
    """An equation and its shapes, with diagonals, ellipses and broadcasts now and then."""
    letters = rng.choice(list(string.ascii_letters), rng.integers(1, 7), replace=False)
    sizes = {x: int(rng.choice([1, 2, 3, 4, 5, 7, 17, 33])) for x in letters}
    while np.prod(list(sizes.values())) > 1500:
        sizes[max(sizes, key=sizes.get)] //= 2
    batch = tuple(rng.integers(1, 4, rng.choice([0, 0, 0, 1, 2])))
    terms, shapes = [], []
    for _ in range(rng.choice([1, 2, 2, 2, 3, 4, 6])):
        term = list(rng.choice(letters, rng.integers(min(len(letters), 4) + 1), rng.random() < 0.2))
        own = {x: 1 if rng.random() < 0.05 else sizes[x] for x in term}
        cut = rng.integers(len(term) + 1)
        covered = [1 if rng.random() < 0.3 else n for n in batch[rng.integers(len(batch) + 1) :]]
        shapes.append((*map(own.get, term[:cut]), *covered, *map(own.get, term[cut:])))
        terms.append("".join([*term[:cut], "..." * bool(batch), *term[cut:]]))
    used = sorted(set("".join(terms)) - {"."})
    output = list(rng.permutation(used)[: rng.integers(len(used) + 1)])
    output += output[:1] * (rng.random() < 0.1)
    output.insert(rng.integers(len(output) + 1), "..." * bool(batch))
    return ",".join(terms) + "->" + "".join(output), shapes


def _axis_labels(term, rank):
    before, ellipsis, after = term.partition("...")
    covered = range(len(before + after) - rank, 0) if ellipsis else ()
    return [*before, *covered, *after]


def naive_einsum(equation, *operands):
    """Multiplies the operands at every point of all labels, and adds each product to its place.

    The equation has "->". The arithmetic is that of the operands' own type.
    """
    inputs, output = equation.split("->")
    terms = [_axis_labels(t, x.ndim) for t, x in zip(inputs.split(","), operands, strict=True)]
    sizes = {}
    for term, operand in zip(terms, operands, strict=True):
        for label, size in zip(term, operand.shape, strict=True):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    covered = sum(isinstance(label, int) for label in sizes)
    output = _axis_labels(output, len(output.replace("...", "")) + covered)

    points = list(itertools.product(*map(range, sizes.values())))
    at = dict(zip(sizes, np.array(points, int).reshape(len(points), len(sizes)).T, strict=True))
    first = np.zeros(len(points), int)
    products = np.ones(len(points), np.result_type(*operands))
    for term, operand in zip(terms, operands, strict=True):
        index = [first if n == 1 else at[x] for x, n in zip(term, operand.shape, strict=True)]
        products = products * operand[None][(first, *index)]
    result = np.zeros([1, *(sizes[label] for label in output)], products.dtype)
    np.add.at(result, (first, *(at[label] for label in output)), products)
    return result.reshape(result.shape[1:])


def assert_matches_naive(result, equation, operands, dtype):
    """Integers must be exact. The rest may err by a few roundings of the terms' magnitudes."""
    dtype = np.dtype(dtype)
    assert result.dtype == dtype
    if dtype.kind in "biu":
        expected = naive_einsum(equation, *(x.astype(dtype) for x in operands))
        np.testing.assert_array_equal(result, expected, strict=True)
        return
    wide = [x.astype(np.complex128 if dtype.kind == "c" else np.float64) for x in operands]
    expected = naive_einsum(equation, *wide)
    magnitude = naive_einsum(equation, *(np.asarray(np.abs(x)) for x in wide))
    assert result.shape == expected.shape
    info = ml_dtypes.finfo(dtype)
    summing = 32 * min(float(info.eps), 2.0**-23) * magnitude
    rounding = float(info.eps) / 2 * np.abs(expected) + float(info.smallest_subnormal)
    in_range = np.abs(expected) + summing < float(info.max)
    error = np.abs(np.asarray(result).astype(expected.dtype) - expected)
    assert np.all((error <= summing + rounding)[in_range]), f"{result} is not {expected}"

"""einsum with an equation, and dot_general, on graph tensors: values, gradients and names."""

import numpy as np
import pytest
from einsum_cases import (
    ALL_DTYPES,
    DOT_INVALID,
    DOT_VALID,
    INEXACT_DTYPES,
    INVALID,
    VALID,
    assert_matches_naive,
    case_id,
    naive_einsum,
    random_array,
    random_case,
)
from graph_tools import new_mesh

import einloom as el

DOT = (((0,), (0,)), ((), ()))


def tensors_of(arrays, mesh=None):
    """Axes are named by position, so that names clash and say nothing about the labels."""
    mesh = mesh or new_mesh()
    arrays = map(np.asarray, arrays)
    return [el.import_array(mesh, x, [(f"d{i}", n) for i, n in enumerate(x.shape)]) for x in arrays]


def check_gradients(contract, equation, shapes, dtype, **runtime_options):
    """The loss Re Σ conj(w)·y is linear in each operand, so its value at a direction is exactly
    that direction's product with the gradient."""
    rng = np.random.default_rng(0)
    arrays = [random_array(rng, shape, dtype) for shape in shapes]
    xs = tensors_of(arrays)
    y = contract(*xs)
    weights = random_array(rng, y.shape.to_integer_list, dtype)
    gradients = el.gradients([y], xs, [el.import_array(y.mesh, weights, y.shape)])
    value, *values = el.Runtime(y.graph, **runtime_options).run([y, *gradients])
    assert_matches_naive(value, equation, arrays, dtype)

    for i, (x, gradient) in enumerate(zip(xs, values, strict=True)):
        assert (gradients[i].shape, gradient.dtype) == (x.shape, dtype)
        for _ in range(2):
            operands = [array.astype(complex) for array in arrays]
            operands[i] = random_array(rng, shapes[i], dtype).astype(complex)
            loss = np.vdot(weights, naive_einsum(equation, *operands))
            magnitudes = (np.asarray(abs(operand)) for operand in operands)
            scale = np.vdot(abs(weights), naive_einsum(equation, *magnitudes))
            assert abs(np.vdot(gradient, operands[i]) - loss) <= 32 * np.finfo(dtype).eps * scale


@pytest.mark.parametrize("case", VALID, ids=case_id)
def test_case_in_every_type(case):
    equation, *shapes = case
    rng, mesh = np.random.default_rng(0), new_mesh()
    arrays = {dtype: [random_array(rng, shape, dtype) for shape in shapes] for dtype in ALL_DTYPES}
    ys = [el.einsum(equation, *tensors_of(operands, mesh)) for operands in arrays.values()]
    for dtype, result in zip(arrays, el.Runtime(mesh.graph).run(ys), strict=True):
        assert_matches_naive(result, equation, arrays[dtype], dtype)


@pytest.mark.parametrize("case", VALID, ids=case_id)
def test_gradients(case):
    equation, *shapes = case
    for dtype in INEXACT_DTYPES:
        check_gradients(lambda *xs: el.einsum(equation, *xs), equation, shapes, dtype)


@pytest.mark.parametrize("seed", range(150))
def test_random_equations_on_a_mesh(seed):
    rng = np.random.default_rng(seed)
    equation, shapes = random_case(rng)
    split = rng.permutation(3)
    check_gradients(
        lambda *xs: el.einsum(equation, *xs),
        equation,
        shapes,
        rng.choice(INEXACT_DTYPES),
        mesh_shape="p:2,q:3",
        layout=f"d{split[0]}:p,d{split[1]}:q",
    )


@pytest.mark.parametrize(("case", "message"), INVALID, ids=[case_id(c) for c, _ in INVALID])
def test_invalid_case(case, message):
    with pytest.raises(ValueError, match=message):
        el.einsum(case[0], *tensors_of(map(np.ones, case[1:])))


@pytest.mark.parametrize(("lhs_shape", "rhs_shape", "dimensions", "equation"), DOT_VALID)
@pytest.mark.parametrize("dtype", INEXACT_DTYPES)
def test_dot_general(lhs_shape, rhs_shape, dimensions, equation, dtype):
    def contract(lhs, rhs):
        return el.dot_general(lhs, rhs, dimensions, precision="highest")

    check_gradients(contract, equation, [lhs_shape, rhs_shape], dtype)


@pytest.mark.parametrize(("lhs_shape", "rhs_shape", "dimensions", "message"), DOT_INVALID)
def test_invalid_dot_general(lhs_shape, rhs_shape, dimensions, message):
    with pytest.raises(ValueError, match=message):
        el.dot_general(*tensors_of([np.ones(lhs_shape), np.ones(rhs_shape)]), dimensions)


@pytest.mark.parametrize("options", [{}, {"mesh_shape": "p:2", "layout": "d0:p"}])
def test_types(options):
    small, half, ones = tensors_of(
        [np.int8([100] * 3), np.float16([1, 2]), np.ones(600, "bfloat16")]
    )
    wide = el.dot_general(half, half, DOT, preferred_element_type="float32")
    expected = [
        (el.einsum("i,i", small, small), np.int8(48)),
        (el.einsum("i,i", small, small, dtype="int32"), np.int32(30000)),
        (el.dot_general(small, small, DOT, preferred_element_type="int32"), np.int32(30000)),
        (el.einsum("i,j->", small, half), np.float16(900)),
        (el.einsum("i,i", ones, ones), np.array(600, "bfloat16")),
        (el.einsum("i->", half * 0.75, dtype="int8", casting="unsafe"), np.int8(1)),
        (wide, np.float32(5)),
        (el.gradients([wide], [half])[0], np.float16([2, 4])),
    ]
    results = el.Runtime(half.graph, **options).run([tensor for tensor, _ in expected])
    for result, (_, value) in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, value, strict=True)


def test_complex_gradients_are_conjugated():
    a, b = tensors_of([[1 + 2j], [3 + 4j]])
    (gradient,) = el.gradients([el.real(el.einsum("i,i", a, b))], [a])
    assert gradient.numpy() == [3 - 4j]


def test_diagonals_select():
    square, line = tensors_of([[[1, np.nan], [np.inf, 2]], [np.inf, np.nan]])
    assert el.einsum("ii", square).numpy() == 3
    np.testing.assert_array_equal(el.einsum("i->ii", line).numpy(), [[np.inf, 0], [0, np.nan]])


def test_names():
    mesh = new_mesh()
    x, w = el.ones(mesh, "batch:2,io:3"), el.ones(mesh, "batch_1:3,hidden:4")
    assert el.einsum("ij,jk->ki", x, w).shape == el.Shape("hidden:4,batch:2")
    assert el.einsum(x, [0, 1], w, [1, 2], name="y").name == "y"
    assert el.einsum("ij,kj,lm->ikli", x, x, w).shape == el.Shape(
        "batch:2,batch_2:2,batch_1:3,batch_3:2"
    )
    assert el.einsum("ij,ij->ij", el.ones(mesh, "one:1,n:3"), x).shape == el.Shape("batch:2,n:3")
    assert el.dot_general(x, x, (((1,), (1,)), ((), ()))).shape == el.Shape("batch:2,batch_1:2")
    assert el.einsum([x, w], "hidden", name="z").shape == el.Shape("hidden:4")
    assert el.transpose(x, "io,batch").shape == el.Shape("io:3,batch:2")


def test_paths():
    xs = tensors_of([np.ones((2, 3)), np.ones((3, 4)), np.ones((4, 50))])
    assert el.einsum_path("ab,bc,cd", *xs).path == [(0, 1), (0, 1)]
    best = el.einsum("ab,bc,cd", *xs)
    given = el.einsum("ab,bc,cd", *xs, optimize=[(1, 2), (0, 1)])
    np.testing.assert_array_equal(given.numpy(), best.numpy())
    runtime = el.Runtime(best.graph)
    assert runtime.compile([given]).listing() != runtime.compile([best]).listing()


def test_bad_operands():
    (x,) = tensors_of([[1.0]])
    (stranger,) = tensors_of([[1.0]])
    with pytest.raises(TypeError, match="import_array"):
        el.einsum("i,i", x, np.ones(1))
    with pytest.raises(TypeError, match="Tensor as an array"):
        el.einsum("i,i", np.ones(1), x)
    with pytest.raises(TypeError, match="Tensor as an array"):
        el.dot_general(x, np.ones(1), DOT)
    with pytest.raises(ValueError, match="graph"):
        el.einsum("i,i", x, stranger)
    with pytest.raises(ValueError, match="graph"):
        el.dot_general(x, stranger, DOT)
    with pytest.raises(ValueError, match="memory limit"):
        el.einsum("i", x, optimize=("greedy", 10))

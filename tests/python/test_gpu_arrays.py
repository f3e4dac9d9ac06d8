"""einsum and dot_general on the GPU arrays of PyTorch, JAX and CuPy, where those are installed."""

import numpy as np
import pytest
from gpu_tools import needs_gpu

import einloom as el

pytestmark = needs_gpu
CASES = [
    ("ij,jk->ik", [(130, 70), (70, 150)]),
    ("bij,bkj->kbi", [(9, 60, 50), (9, 40, 50)]),
    ("abc->cba", [(70, 60, 80)]),
    ("ii->i", [(9, 9)]),
    ("i->ii", [(9,)]),
    ("ab,ba->", [(30, 40), (40, 30)]),
    ("ab,cd->ac", [(30, 40), (5, 6)]),
    ("...i,...i->...", [(4, 1, 5), (3, 5)]),
    ("ab,bc,cd,de->ea", [(100, 120), (120, 90), (90, 110), (110, 130)]),
    ("ij,jk->ik", [(3, 0), (0, 4)]),
    ("ij,jk->ik", [(0, 3), (3, 4)]),
    (",->", [(), ()]),
]


def draw(shapes, dtype="float32"):
    random = np.random.default_rng(0)
    return [np.asarray(random.integers(-1, 2, shape), dtype) for shape in shapes]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "complex64", "int32", "bool"])
@pytest.mark.parametrize(("equation", "shapes"), CASES)
def test_pytorch_tensors_give_one_on_the_same_gpu(torch, equation, shapes, dtype):
    arrays = draw(shapes, dtype)
    result = el.einsum(equation, *(torch.from_numpy(x).cuda() for x in arrays))
    assert result.is_cuda and result.is_contiguous()
    np.testing.assert_array_equal(result.cpu().numpy(), el.einsum(equation, *arrays), strict=True)


@pytest.mark.parametrize("library", ["jax.numpy", "cupy"])
@pytest.mark.parametrize(("equation", "shapes"), CASES)
def test_other_libraries_get_their_own_arrays(library, equation, shapes):
    module, arrays = pytest.importorskip(library), draw(shapes)
    operands = [module.asarray(x) for x in arrays]
    result = el.einsum(equation, *operands)
    assert type(result) is type(operands[0]) and result.device == operands[0].device
    values = result.get() if library == "cupy" else np.asarray(result)
    np.testing.assert_array_equal(values, el.einsum(equation, *arrays), strict=True)


def test_views_are_read_in_place(torch):
    a, b = (torch.from_numpy(x).cuda() for x in draw([(300, 260), (260, 300)]))
    for x, y in [(a[1:, 1:], b[1:, :-1]), (a[::2], b[:, ::3]), (b.T, a[:1].expand(200, -1).T)]:
        assert torch.equal(el.einsum("ij,jk->ik", x, y), x @ y)
    z = torch.complex(a, b.T)
    assert torch.equal(el.einsum("ij,kj->ik", z, z.conj()), z @ z.conj().T)
    cupy = pytest.importorskip("cupy")
    backwards = cupy.from_dlpack(a)[::-1, ::-1]
    assert torch.equal(el.einsum("ij,jk->ik", b, backwards), b @ a.flip(0, 1))


def test_out_order_and_types(torch):
    a, b = (torch.from_numpy(x).cuda() for x in draw([(128, 128), (128, 128)]))
    expected = a @ b
    assert el.einsum("ij,jk->ik", a, b, order="F").T.is_contiguous()
    assert el.einsum("ij,jk->ik", a, b, dtype="float64").dtype == torch.float64
    numbers = (((1,), (0,)), ((), ()))
    for narrow, wide in [(torch.int8, "int32"), (torch.bfloat16, "float32")]:
        result = el.dot_general(a.to(narrow), b.to(narrow), numbers, preferred_element_type=wide)
        assert result.dtype == getattr(torch, wide) and torch.equal(result.float(), expected)
    assert torch.equal(el.tensordot(a, b, 1), expected)
    assert el.einsum("ij,jk->ik", a, b, out=a) is a and torch.equal(a, expected)


def test_work_follows_the_current_stream(torch):
    a = torch.ones(2048, 2048, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for is_warm in (False, True):  # Loading a kernel waits for the GPU.
            torch.cuda._sleep(400_000_000)
            total = el.einsum("ij->i", a.fill_(2)).sum()
            a.zero_()
            assert not (is_warm and stream.query())
            assert total.item() == 2 * a.numel()


def test_a_producers_stream_is_awaited(torch):
    cupy = pytest.importorskip("cupy")
    a = cupy.ones((512, 512), "float32")
    el.einsum("ij->i", a)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)
        a *= 2
        assert el.einsum("ij->i", a).sum() == 2 * a.size


def test_misuse_names_its_cause(torch):
    a = torch.ones(3, 3, device="cuda")
    with pytest.raises(ValueError, match="one is on GPU 0 and another on the host"):
        el.einsum("ij,jk", a, np.ones((3, 3)))
    with pytest.raises(BufferError, match="require gradient"):
        el.einsum("ij->i", a.clone().requires_grad_())
    with pytest.raises(MemoryError, match="cannot allocate"):
        el.einsum("i,j->ij", *[torch.ones(10**6, device="cuda")] * 2)
    immutable = pytest.importorskip("jax.numpy").ones(3)
    with pytest.raises(ValueError, match="changed in place"):
        el.einsum("ij->i", a, out=immutable)

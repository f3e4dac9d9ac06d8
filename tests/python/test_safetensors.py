"""Safetensors files, against the reference package."""

import json
import os
import resource
import signal
import struct

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import einloom as el

DTYPES = [*"?bhiqBHIQefdF", ml_dtypes.bfloat16]


def sample_arrays():
    values = np.random.default_rng(0).integers(0, 100, (3, 5, 7))
    arrays = {np.dtype(dtype).name: values.astype(dtype) for dtype in DTYPES}
    return arrays | {
        "scalar": np.array(2.5),
        "empty": np.zeros((4, 0), np.float32),
        'a/"naïve":\\name\0': np.arange(3, dtype=np.int8),
        "several blocks": np.arange(700_001, dtype=np.float32),
    }


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


def test_the_reference_package_reads_our_files(tmp_path):
    path = tmp_path / "model.safetensors"
    el.save_safetensors(path, sample_arrays(), {"note": "é"})
    assert_same(safetensors.numpy.load_file(path), sample_arrays())
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == {"note": "é"}
    assert os.listdir(tmp_path) == [path.name]


def test_we_read_the_reference_packages_files(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file(sample_arrays(), path, {"note": "x"})
    assert_same(el.load_safetensors(str(path)), sample_arrays())


def test_views_are_saved_in_row_major_order(tmp_path):
    base = np.arange(600_000, dtype=np.float32).reshape(600, 1000)
    views = {"t": base.T, "step": base[::-2, 1::3], "wide": np.broadcast_to(base[0], (3, 1000))}
    el.save_safetensors(tmp_path / "f", views | {"list": [1, 2]})
    assert_same(safetensors.numpy.load_file(tmp_path / "f"), views | {"list": np.array([1, 2])})


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape=(1,), offsets=(0, 4), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_misaligned_data_and_odd_bools_load(tmp_path):
    header = {"flag": entry([1], [0, 1], "BOOL"), "x": entry([1], [1, 9], "F64")}
    (tmp_path / "f").write_bytes(file_of(header, b"\x07" + struct.pack("<d", 1.5)))
    arrays = el.load_safetensors(tmp_path / "f")
    assert arrays["x"] == 1.5
    assert arrays["flag"].view(np.uint8) == 1


FOUR = bytes(4)
MALFORMED = {
    "only 3 bytes": b"abc",
    "claims a header": struct.pack("<Q", 2**63) + b"{}",
    "not an object": file_of([]),
    "syntax error": file_of(b'{"\xff'),
    "nested too deeply": file_of(b"[" * 100_000),
    "name twice": file_of(b'{"a":%s,"a":%s}' % ((json.dumps(entry()).encode(),) * 2), FOUR),
    "is truncated": file_of({"a": entry()}, bytes(3)),
    "is too long": file_of({"a": entry()}, bytes(5)),
    "overlap": file_of({"a": entry(), "b": entry()}, FOUR),
    "gap": file_of({"a": entry(offsets=[4, 8])}, bytes(8)),
    "takes 8 bytes": file_of({"a": entry([2])}, FOUR),
    "-1 is not a valid size": file_of({"a": entry([-1])}, FOUR),
    "1.0 is not a valid size": file_of({"a": entry([1.0])}, FOUR),
    "more elements": file_of({"a": entry([2**62, 2**62])}, FOUR),
    "F8_E4M3": file_of({"a": entry([4], dtype="F8_E4M3")}, FOUR),
    "'dtype' not found": file_of({"a": {}}),
    "metadata": file_of({"__metadata__": {"step": 1}}),
}


@pytest.mark.parametrize("reason", MALFORMED)
def test_a_malformed_file_is_refused_by_name(tmp_path, reason):
    (tmp_path / "bad.safetensors").write_bytes(MALFORMED[reason])
    with pytest.raises(ValueError, match=f"bad.safetensors.*{reason}"):
        el.load_safetensors(tmp_path / "bad.safetensors")


def test_a_huge_header_is_refused_unread(tmp_path):
    (tmp_path / "f").write_bytes(struct.pack("<Q", 2**34))
    os.truncate(tmp_path / "f", 2**35)
    with pytest.raises(ValueError, match="the limit is 100000000"):
        el.load_safetensors(tmp_path / "f")


def test_bad_paths_and_arguments_are_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ["missing/f", "pipe"]:
        with pytest.raises(OSError, match=name.split("/")[0]):
            el.load_safetensors(tmp_path / name)
        with pytest.raises(OSError, match=name.split("/")[0]):
            el.save_safetensors(tmp_path / name, {})
    with pytest.raises(OSError, match=r"cannot open .*caf"):
        el.load_safetensors(tmp_path / os.fsdecode(b"caf\xe9"))
    with pytest.raises(TypeError, match="no complex128"):
        el.save_safetensors(tmp_path / "f", {"z": np.array([1j])})
    with pytest.raises(TypeError, match="metadata values must be strings"):
        el.save_safetensors(tmp_path / "f", {}, {"step": 1})
    with pytest.raises(ValueError, match="reserves"):
        el.save_safetensors(tmp_path / "f", {"__metadata__": [1]})
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_save_goes_through_a_link_and_keeps_permissions(tmp_path):
    el.save_safetensors(tmp_path / "real", {})
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    el.save_safetensors(tmp_path / "link", {"x": [1]})
    assert el.load_safetensors(tmp_path / "real")["x"] == 1
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600

    (tmp_path / "real").unlink()
    el.save_safetensors(tmp_path / "link", {"x": [2]})
    assert (tmp_path / "link").is_symlink() and el.load_safetensors(tmp_path / "real")["x"] == 2
    (tmp_path / "loop").symlink_to("missing/../loop")
    with pytest.raises(OSError, match="loop"):
        el.save_safetensors(tmp_path / "loop", {})


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.safetensors"
    el.save_safetensors(path, {"x": [1]})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write.*model.safetensors"):
            el.save_safetensors(path, {"x": np.zeros(1000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert el.load_safetensors(path)["x"] == 1
    assert os.listdir(tmp_path) == [path.name]

import pickle

import numpy as np
import pytest

import einloom as el

X, Y = el.Dimension("x", 4), el.Dimension("y", 8)


@pytest.mark.parametrize("given", [X, ("x", 4), ["x", np.int64(4)], "x:4"])
def test_convert_to_dimension(given):
    dimension = el.convert_to_dimension(given)
    assert (dimension.name, dimension.size) == ("x", 4)


def test_conversions_pass_none_and_refuse_nonsense():
    assert el.convert_to_dimension(None) is None
    assert el.convert_to_shape(None) is None
    for convert in (el.convert_to_dimension, el.convert_to_shape, el.convert_to_layout_rules):
        with pytest.raises(TypeError):
            convert(5)


@pytest.mark.parametrize(
    "given",
    [el.Shape([X, Y]), [X, Y], [("x", 4), ("y", 8)], "x:4,y:8", "x:4;y:8", " x : 4,\r\n y:8,"],
)
def test_convert_to_shape(given):
    assert el.convert_to_shape(given) == el.Shape([X, Y])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("x;4", '"x" in "x;4" has no size'),
        ("x:4.5", "whole number"),
        ("x:99999999999999999999", "whole number"),
        ("x:-1", "negative"),
        (":3", "no name"),
        ("x:4,x:5", 'repeats the dimension "x"'),
        ([("x", "4")], "not a dimension"),
        ([(f"d{i}", 1) for i in range(65)], "at most 64"),
    ],
)
def test_bad_shapes(given, message):
    with pytest.raises(ValueError, match=message):
        el.Shape(given)


def test_shape_acts_as_in_mesh_tensorflow():
    shape = el.Shape([X, Y])
    assert (shape.ndims, len(shape), shape.size) == (2, 2, 32)
    assert (shape.dims, list(shape), shape[-1], shape[:1]) == ([X, Y], [X, Y], Y, [X])
    assert (shape.to_integer_list, shape.dimension_names) == ([4, 8], ["x", "y"])
    assert repr(shape) == shape.to_string == "Shape[x=4, y=8]"
    assert shape - X == shape - "x" == shape - [X, ("z", 1)] == el.Shape([Y])
    assert el.Shape([X]) + Y == shape
    assert shape.rename_dimension("x", "z").resize_dimension("y", 2) == el.Shape("z:4,y:2")
    assert shape.get_dim_by_name("y") == Y
    assert [X in shape, "y" in shape, ("x", 5) in shape] == [True, True, False]
    assert {pickle.loads(pickle.dumps(shape)): 1}[shape] == 1
    with pytest.raises(ValueError, match='"z"'):
        shape - el.Dimension("z", 1)


@pytest.mark.parametrize(
    "given", ["x:r,y:c", "y:c;x:r", [("x", "r"), ("y", "c")], {"x": "r", "y": "c"}]
)
def test_layout_rules(given):
    layout = el.convert_to_layout_rules(given)
    assert layout == el.LayoutRules(str(layout)) == pickle.loads(pickle.dumps(layout))
    assert layout.tensor_dimension_to_mesh_axis(X, "c:2,r:3") == 1
    assert layout.tensor_dimension_to_mesh_axis("y", "r:3") is None
    assert layout.tensor_layout("y:8,z:1,x:4", "c:2,r:3") == [0, None, 1]
    assert layout.mesh_dimension_name_to_tensor_dimension_names("c") == ["y"]


def test_bad_layout_rules():
    with pytest.raises(ValueError, match="two names"):
        el.LayoutRules("batch")
    with pytest.raises(ValueError, match="2 mesh dimensions"):
        el.LayoutRules("x:r,x:c").tensor_dimension_to_mesh_axis(X, "r:2,c:2")
    with pytest.raises(ValueError, match="both split"):
        el.LayoutRules("x:r,y:r").tensor_layout([X, Y], "r:2")

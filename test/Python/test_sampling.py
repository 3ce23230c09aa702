"""Resize, GridSample and ConvTranspose against ONNX Runtime."""

import numpy as np
import pytest
from forms import check_forms, kinds, run_reference

import fuse_mlir
from cases.check import check
from cases.graph import Graph

IMAGE, SIZES = ["batch", 3, "height", "width"], [(2, 7, 20), (1, 2, 3)]


def scaled(g, x, *scales, transform="half_pixel", roi="", **attributes):
    scales = np.float32([1, 1, *scales])
    return g.Resize(x, roi, scales, coordinate_transformation_mode=transform, **attributes)


def sized(g, x, *sizes, transform="half_pixel", **attributes):
    sizes = g.Concat(g.Shape(x, end=2), list(sizes), axis=0)
    return g.Resize(x, "", "", sizes, coordinate_transformation_mode=transform, **attributes)


def test_nearest():
    def build(g, x):
        region = np.float32([0, 0, -0.2, 0.1, 1, 1, 0.9, 1.3])
        return [
            scaled(g, x, 2, 3),
            scaled(g, x, 3, 1, transform="asymmetric", nearest_mode="floor"),
            scaled(g, x, 1, 3, transform="asymmetric"),  # This repeats unevenly.
            scaled(g, x, 1, 0.7, nearest_mode="round_prefer_ceil"),
            sized(g, x, 5, 34, transform="asymmetric", nearest_mode="floor"),
            sized(g, x, 1, 4, transform="align_corners", nearest_mode="ceil"),
            scaled(g, x, 2, 2, transform="tf_crop_and_resize", roi=region, mode="linear"),
        ]

    check_forms(build, IMAGE, SIZES)


def test_interpolation():
    def build(g, x):
        return [
            scaled(g, x, 2.5, 0.7, mode="linear", transform="half_pixel_symmetric"),
            sized(g, x, 1, 9, mode="linear", transform="pytorch_half_pixel"),
            sized(g, x, 9, 5, mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
            sized(g, x, 3, 2, mode="linear", antialias=1),
        ]

    check_forms(build, IMAGE, SIZES)


def test_the_first_opsets_of_resizing():
    for opset, op in [(9, "Upsample"), (10, "Resize")]:
        g = Graph(opset=opset)
        x, resize = g.input("x", g.normal(1, 2, 5, 6)), getattr(g, op)
        scales = np.float32([1, 1, 1.5, 2 if opset == 9 else 0.6])
        check(g.returns(resize(x, scales), resize(x, scales, mode="linear")))


def test_interpolated_integers_round_and_saturate():
    g = Graph(opset=19)
    x = g.input("x", np.uint8([[[[0, 255, 255, 0, 7, 100]]]]))
    g.returns(scaled(g, x, 1, 2, mode="cubic"))
    check(g.returns(*g.outputs, known=run_reference(g.model(), g.feeds)))


def test_a_whole_factor_is_one_copy():
    g = Graph(opset=19)
    check(g.returns(scaled(g, g.input("x", g.normal(1, 3, 5, 9)), 2, 2), kernels=["copy"]))


@pytest.mark.parametrize(
    ("mode", "padding", "aligns"),
    [("linear", "zeros", 0), ("nearest", "reflection", 1), ("cubic", "reflection", 0)],
)
def test_grid_sample(mode, padding, aligns):
    def build(g, x):
        grid = g.input("grid", g.normal(2, 4, 5, 2, scale=1.5))
        return [g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=aligns)]

    check_forms(build, [2, 19, "height", "width"], [(7, 4), (2, 3)])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("transform", ["half_pixel", "tf_half_pixel_for_nn"])
def test_a_dynamic_batch_that_stays_is_not_mixed(mode, transform):
    g = Graph(opset=11)
    images = np.float32([1, np.nan]).repeat(16).reshape(2, 1, 4, 4)
    x, none = g.input("x", images, ["batch", 1, 4, 4]), np.float32([])
    attributes = {"coordinate_transformation_mode": transform, "nearest_mode": "round_prefer_ceil"}
    g.returns(g.Resize(x, none, none, [2, 1, 8, 8], mode=mode, **attributes))
    np.testing.assert_allclose(fuse_mlir.compile(g.model()).run(g.feeds)[0][0], 1, rtol=1e-6)


def test_padding_of_zeros_hides_an_infinite_border():
    g = Graph(opset=20)
    x = g.input("x", np.full((1, 1, 2, 2), np.inf, np.float32))
    grid = g.input("grid", np.float32([[[[5, 0], [0, -1e30], [0, 0]]]]))
    check(g.returns(g.GridSample(x, grid), known=[np.float32([[[[0, 0, np.inf]]]])]))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_far_point_takes_the_border_once(mode):
    g = Graph(opset=20)
    x = g.input("x", np.ones((1, 1, 4, 100), np.float32))
    grid = g.input("grid", np.float32([[[[1e6, 0], [-1e6, 0], [1e30, 1e30]]]]))
    y = g.GridSample(x, grid, mode=mode, padding_mode="border")
    check(g.returns(y, known=[np.ones((1, 1, 1, 3), np.float32)]))


def test_affine_grid():
    def build(g, x):
        sizes = g.Concat(g.Shape(x, end=1), [3, 4, 9], axis=0)
        return [g.AffineGrid(x, sizes, align_corners=aligns) for aligns in (0, 1)]

    check_forms(build, ["batch", 2, 3], [(2,), (1,)])


@pytest.mark.parametrize("options", [{}, {"vectorize": False}], ids=str)
def test_transposed_signals(options):
    def build(g, x):
        def transposed(window, outputs=5, **attributes):
            bias = g.normal(outputs * attributes.get("group", 1))
            return g.ConvTranspose(x, g.normal(6, outputs, window), bias, **attributes)

        return [
            transposed(16, strides=[8], pads=[4, 4]),
            transposed(3, strides=[2], pads=[1, 0], output_padding=[1], group=2),
            transposed(2, strides=[3], outputs=1, group=6),
            transposed(4, strides=[4], dilations=[6], pads=[9, 2]),
            transposed(3, dilations=[2], pads=[1, 2]),
            transposed(5, strides=[2], auto_pad="SAME_UPPER"),
        ]

    check_forms(build, ["batch", 6, "length"], [(2, 19), (1, 1)], **options)


def test_transposed_images():
    def build(g, x):
        return [g.ConvTranspose(x, g.normal(3, 17, 3, 4), strides=[2, 2], pads=[1, 1, 0, 2])]

    check_forms(build, IMAGE, SIZES)


def test_a_stride_inserts_no_zeros():
    g = Graph()
    x = g.input("x", g.normal(1, 32, 100))
    g.returns(g.ConvTranspose(x, g.normal(32, 16, 16), g.normal(16), strides=[8], pads=[4, 4]))
    model = check(g)
    assert kinds(model).count("conv") == 1
    assert sum(k["flops"] for k in model.profile(g.feeds)) < 1.1 * 2 * 100 * 32 * 16 * 16


def test_an_infinity_reaches_only_its_own_window():
    g = Graph()
    x = g.input("x", np.float32([[[1, np.inf, 1]]]))
    y = g.ConvTranspose(x, np.ones((1, 1, 3), np.float32), strides=[2])
    check(g.returns(y, known=[np.float32([[[1, 1, np.inf, np.inf, np.inf, 1, 1]]])]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: scaled(g, x, 2), "the length of scales"),
        (lambda g, x: scaled(g, x, 2, -1), "a scale must be positive"),
        (lambda g, x: scaled(g, x, 2, 2, mode="area"), "mode cannot be 'area'"),
        (lambda g, x: scaled(g, x, 2, 2, transform="tf_crop_and_resize"), "input 1 is missing"),
        (lambda g, x: g.Resize(x), "either scales or sizes"),
        (lambda g, x: g.GridSample(x, g.normal(1, 2, 2, 3)), "numbers of coordinates"),
        (lambda g, x: g.ConvTranspose(x, g.normal(2, 1, 1, 1)), "channels of the input"),
        (lambda g, x: g.ConvTranspose(x, g.normal(3, 1, 1, 1), pads=[9] * 4), "leave nothing"),
        (lambda g, x: g.DepthToSpace(x, blocksize=2), "does not divide into blocks"),
    ],
)
def test_refusal(build, message):
    g = Graph(opset=20)
    g.returns(build(g, g.input("x", g.normal(1, 3, 4, 4))))
    with pytest.raises(fuse_mlir.Error, match=message):
        fuse_mlir.compile(g.model())

import numpy as np
import pytest

from edgedet.export.sources.plain import logistic, softmax
from edgedet.runtime.decoders import build_decoder
from edgedet.runtime.decoders.base import raw_threshold, select, sigmoid
from edgedet.runtime.manifest import Manifest, Preprocess, Stage, Tensor


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
def test_the_prefilter_hides_no_score_and_passes_few_more(dtype):
    random = np.random.default_rng(0)
    offset = 0 if dtype == "uint8" else -128
    codes = (np.arange(256) + offset).astype(dtype)
    for _ in range(300):
        tensor = Tensor(
            "scores", dtype, (256,), random.uniform(0.01, 0.1), int(random.integers(256)) + offset
        )
        scores = sigmoid(tensor.dequantize(codes))
        for conf in (0, 1, random.random(), float(random.choice(scores))):
            passed = codes >= raw_threshold(tensor, conf)
            assert passed[scores >= np.float32(conf)].all()
            assert (scores[passed][1:] >= conf - 2e-5).all()


def test_selecting_the_best_class_or_every_class():
    rows = np.array([[1, 9, 7], [0, 0, 0], [6, 2, 5]], np.int8)
    assert np.array_equal(select(rows, np.int8(5), multi_label=False), [[0, 2], [1, 0]])
    assert np.array_equal(select(rows, np.int8(5), multi_label=True), [[0, 0, 2, 2], [1, 2, 0, 2]])


_CLASSES, _CELLS, _STRIDE = 4, (5, 7), 8
_ANCHORS = [[10, 14], [30, 20]]


def random_head(random, dtype, widths, decoder):
    """The decoder, its stored maps, and those as (height, width, channels) in float64."""
    tensors, stored = [], {}
    for name, width in widths.items():
        offset = -128 * (dtype != "uint8")
        stored[name] = (random.integers(256, size=(1, *_CELLS, width)) + offset).astype(dtype)
        scale, zero_point = random.uniform(0.005, 0.05), int(random.integers(60, 200)) + offset
        tensors.append(Tensor(name, dtype, stored[name].shape, scale, zero_point))
    stage = Stage("main", (Tensor("image", "uint8", (1, 40, 56, 3)),), tuple(tensors))
    manifest = Manifest((stage,), Preprocess(40, 56), decoder, tuple(map(str, range(_CLASSES))))
    exact = {t.name: (stored[t.name][0].astype(np.float64) - t.zero_point) * t.scale for t in tensors}
    return build_decoder(manifest), stored, exact


def assert_finds_all(decode, stored, rows, random):
    """`rows` is every candidate's box, score and class. Thresholds include scores that occur."""
    rows = np.array(rows).reshape(-1, 6)
    own = decode(stored, 0).scores
    for conf in (0, 1, random.random(), *random.choice(own[own <= 1], 3 * (own <= 1).any()).tolist()):
        boxes, scores, class_ids = decode(stored, conf)[:3]
        assert (scores >= conf).sum() == (own >= conf).sum()
        same = np.isclose(np.column_stack([boxes, scores, class_ids])[:, None], rows, 1e-4, 1e-4).all(axis=2)
        assert same.any(axis=1).all() and same.any(axis=0)[rows[:, 4] >= conf].all()


def is_first_highest(heat, y, x):
    top, left = max(y - 1, 0), max(x - 1, 0)
    around = heat[top : y + 2, left : x + 2]
    return np.unravel_index(around.argmax(), around.shape) == (y - top, x - left)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    ("activation", "objectness", "background", "power"),
    [
        ("sigmoid", False, False, 1),
        ("sigmoid", True, False, 1),
        ("sigmoid", True, False, 0.5),
        ("softmax", True, False, 1),
        ("softmax", False, True, 1),
        ("linear", True, False, 1),
    ],
)
def test_anchors_give_what_decoding_every_cell_gives(
    dtype, multi_label, activation, objectness, background, power
):
    random = np.random.default_rng(0)
    widths = {"boxes": 8, "scores": 2 * _CLASSES, **({"objectness": 2} if objectness else {})}
    level = {**{name: name for name in widths}, "stride": _STRIDE, "anchors": _ANCHORS}
    scoring = {"activation": activation, "background": background, "power": power, "multi_label": multi_label}
    decoder = {"kind": "anchors", "levels": [level], "centre": "sigmoid", "size": "exp", **scoring}
    squash = {"sigmoid": logistic, "softmax": softmax, "linear": np.positive}[activation]
    for _ in range(6):
        decode, stored, maps = random_head(random, dtype, widths, decoder)
        rows = []
        for y, x, anchor in np.ndindex(*_CELLS, 2):
            box, scores = (maps[name][y, x].reshape(2, -1)[anchor] for name in ("boxes", "scores"))
            centre = (logistic(box[:2]) + np.array([x, y])) * _STRIDE
            half = np.exp(box[2:]) * _ANCHORS[anchor] / 2
            scores = squash(scores)
            if objectness:
                scores *= (np.positive if activation == "linear" else logistic)(
                    maps["objectness"][y, x, anchor]
                )
            classes = range(background, _CLASSES)
            for class_id in classes if multi_label else [max(classes, key=scores.__getitem__)]:
                rows.append([*(centre - half), *(centre + half), scores[class_id] ** power, class_id])
        assert_finds_all(decode, stored, rows, random)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
@pytest.mark.parametrize("top_k", [2, 7, 200])
def test_corners_give_what_ranking_every_peak_gives(dtype, top_k):
    random, roles = np.random.default_rng(0), {"scores": _CLASSES, "shifts": 2, "embeddings": 1}
    widths = {role + end: width for end in "01" for role, width in roles.items()}
    levels = [{**{role: role + end for role in roles}, "stride": _STRIDE} for end in "01"]
    decoder, paired = {"kind": "corners", "levels": levels, "top_k": top_k, "max_distance": 3}, 0

    def corners(heat, shifts, tags):
        peaks = [at for at in np.ndindex(heat.shape) if is_first_highest(heat[..., at[2]], *at[:2])]
        best = sorted(peaks, key=lambda at: -heat[at])[:top_k]
        return [
            (((x, y) + shifts[y, x]) * _STRIDE, logistic(heat[y, x, c]), c, tags[y, x]) for y, x, c in best
        ]

    for _ in range(40):
        decode, stored, maps = random_head(random, dtype, widths, decoder)
        starts, ends = (corners(*(maps[role + end] for role in roles)) for end in "01")
        rows = [
            [*start, *end, (first + second) / 2, class_id]
            for start, first, class_id, tag in starts
            for end, second, other_id, other_tag in ends
            if class_id == other_id and abs(tag - other_tag) <= 3 and (start <= end).all()
        ]
        paired += len(rows)
        assert_finds_all(decode, stored, rows, random)
    assert paired

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, TINY, python, randomised, save
from PIL import Image

from leafseg import Predictor, create_model, export
from leafseg.data.render import render_leaf, write_rendered
from leafseg.errors import UsageError, WeightsError
from leafseg.inference.checking import MismatchError
from leafseg.inference.sessions import import_runtime

pytestmark = pytest.mark.filterwarnings("error:This model runs without folds")


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    return export("mixseg_t", tmp_path_factory.mktemp("export") / "model.onnx")


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    return export("mixseg_t", tmp_path_factory.mktemp("export") / "model.onnx", (384, 512))


@pytest.fixture(scope="module")
def leaf(tmp_path_factory):
    scene = render_leaf(3, (700, 523), diseases=["blight"], backgrounds=["paper"])
    return save(tmp_path_factory.mktemp("photo") / "leaf.png", scene.photo)


def require_parity(run, model):
    for shape in [(1, 3, 512, 512), (3, 3, 131, 77), (1, 3, 33, 200)]:
        x = torch.randn(shape)
        torch.testing.assert_close(torch.as_tensor(run(x)), model(x), atol=1e-4, rtol=1e-4)


def in_onnxruntime(path):
    session = import_runtime("onnxruntime").InferenceSession(path)
    return lambda x: session.run(["logits"], {"image": x.numpy()})[0]


def test_onnx_takes_any_batch_and_size(dynamic):
    require_parity(in_onnxruntime(dynamic), create_model("mixseg_t", pretrained=True))
    onnx.checker.check_model(dynamic)
    assert str(ROOT).encode() not in dynamic.read_bytes()


@pytest.mark.parametrize(
    "name",
    ["manet_mitb0_eca"]
    + [
        pytest.param(n, marks=pytest.mark.sweep)
        for n in (
            "manet_pvtv2b0_pab",
            "manet_regnetx006_cbam",
            "mixseg_n",
            "unet",
            "segformer",
            "deeplabv3plus",
        )
    ],
)
def test_other_families_export(name):
    model = randomised(create_model(name, in_chans=4 if name == "unet" else 3))
    run, x = (
        in_onnxruntime(export(model, "m.onnx")),
        torch.randn(2, 4 if name == "unet" else 3, 70, 161),
    )
    torch.testing.assert_close(torch.as_tensor(run(x)), model(x), atol=1e-3, rtol=1e-3)


def test_torch_export_takes_any_batch_and_size():
    model, extra = randomised(create_model("mixseg_t", **TINY)), {"config.json": ""}
    path = export(model, "m.pt2", classes=["background", "leaf", "lesion"])
    require_parity(torch.export.load(path, extra_files=extra).module(), model)
    assert json.loads(extra["config.json"])["classes"][1] == {"name": "leaf", "role": "leaf"}
    assert str(ROOT).encode() not in path.read_bytes()
    with pytest.raises(UsageError, match="unpickle"):
        Predictor(path)


@pytest.mark.parametrize("runtime", [None, "openvino"])
def test_a_predictor_opens_the_file(dynamic, fixed, leaf, runtime):
    expected = Predictor(device="cpu")(leaf)
    result = Predictor(dynamic, runtime=runtime)(leaf)
    assert result.classes == expected.classes and (result.mask == expected.mask).mean() > 0.9999
    assert (Predictor(fixed, runtime=runtime)(leaf).mask == expected.mask).mean() > 0.99


def test_a_runtime_that_miscomputes_the_file_is_refused(fixed, leaf, monkeypatch):
    monkeypatch.setattr("leafseg.inference.sessions._openvino", lambda *_: lambda x: x)
    with pytest.raises(MismatchError, match="fails in openvino"):
        Predictor(fixed, runtime="openvino")(leaf)


@pytest.mark.parametrize("kind", ["dynamic", "fixed"])
def test_the_example_needs_no_torch_and_agrees(kind, leaf, request):
    path = request.getfixturevalue(kind)
    block = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['torch', 'leafseg', 'cv2', 'onnx']))"
    )
    script = ROOT / "examples/onnx_without_torch.py"
    printed = python(
        "-c",
        f"{block}; runpy.run_path({str(script)!r}, run_name='__main__')",
        path,
        leaf,
        "mask.png",
    )
    expected = Predictor(path)(leaf)
    assert (np.asarray(Image.open("mask.png")) == expected.mask).mean() > 0.9999
    assert float(printed.split()[1].rstrip("%")) == pytest.approx(expected.severity, abs=0.02)


def test_int8_is_smaller_and_states_its_cost(fixed):
    photos = write_rendered("d", 6, diseases=["blight"]) / "images"
    path = export("mixseg_t", "int8.onnx", (384, 512), int8=photos)
    cost = json.loads({p.key: p.value for p in onnx.load(path).metadata_props}["leafseg_int8"])
    compared = sorted(photos.iterdir())[1::2]
    small, exact = Predictor(path), Predictor(fixed)
    same = np.mean([small(photo).mask == exact(photo).mask for photo in compared])
    assert cost["pixel_agreement"] == pytest.approx(same) and 0.99 < same < 1
    assert path.stat().st_size < 0.4 * fixed.stat().st_size


def test_foreign_and_damaged_files_are_neither_read_nor_replaced(fixed):
    graph = onnx.load(fixed)
    del graph.metadata_props[:]
    onnx.save(graph, "foreign.onnx")
    with pytest.raises(WeightsError, match="no classes"):
        Predictor("foreign.onnx")
    with pytest.raises(UsageError, match="would be lost"):
        export("mixseg_t", "foreign.onnx")
    with pytest.raises(WeightsError, match="Cannot open"):
        Predictor(save("cut.onnx", fixed.read_bytes()[:99999]))
    assert sorted(p.name for p in Path().iterdir()) == ["cut.onnx", "foreign.onnx"]


def test_signals_still_arrive_after_openvino_sessions_are_freed(fixed):
    code = f"""
import signal
from leafseg import Predictor
first, second = (Predictor({str(fixed)!r}, runtime="openvino") for _ in range(2))
del first, second
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""
    assert python("-c", code) == "handled\n"

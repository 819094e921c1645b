import numpy as np
import pytest
import torch
from helpers import TINY, ByColour, blocks, painted, photo

from leafseg import create_model, explain, optimize
from leafseg.data.render import render_leaf
from leafseg.errors import UsageError


@pytest.mark.parametrize("target", ["background", "leaf", 2, None])
def test_the_heat_lies_on_the_class(target):
    scene = render_leaf(3, diseases=["blight"], backgrounds=["paper"])
    found = explain(scene.photo, "mixseg_t", target)
    own = scene.mask == ["background", "leaf", "lesion"].index(found.name)
    assert found.present and found.heat.max() == 1 and found.overlay().size == (512, 384)
    assert found.heat[own].mean() > 2 * found.heat[~own].mean()


def test_it_is_grad_cam_and_leaves_the_module_alone():
    model = ByColour()
    found = explain(painted(blocks((512, 512))), model, "lesion")
    x = (torch.tensor(painted(blocks((512, 512)))) / 255 - torch.tensor([0.485, 0.456, 0.406])).div(
        torch.tensor([0.229, 0.224, 0.225])
    )
    x = x.permute(2, 0, 1)[None].requires_grad_()
    logits = model(x)[0, :, 16:24, 16:32]
    (gradient,) = torch.autograd.grad((logits[2] - logits[:2].logsumexp(0)).sum(), x)
    expected = (gradient.mean((2, 3), keepdim=True) * x).sum(1)[0].relu().detach()
    assert np.allclose(found.heat, expected / expected.max(), atol=1e-4)
    assert model.training and not model.conv._forward_pre_hooks


@pytest.mark.parametrize("layer", [None, "encoder", "decoder"])
@pytest.mark.parametrize("name", ["mixseg_n", "manet_mitb0_pab", "deeplabv3plus_mobilenetv2"])
def test_any_model_and_layer(name, layer):
    model = create_model(name, num_classes=1)
    model.pretrained_cfg["input_size"] = (3, 96, 96)
    with torch.inference_mode():
        found = explain(photo(0), model, layer=layer)
    assert found.heat.shape == (48, 64) and 0 <= found.heat.min() <= found.heat.max() <= 1


def test_what_has_no_gradient_or_no_map_is_refused():
    with pytest.raises(UsageError, match="needs gradients"):
        explain(photo(0), optimize(create_model("mixseg_t", **TINY), 64, "torch"))
    with pytest.raises(UsageError, match="no NCHW map"):
        explain(photo(0), "mixseg_n", layer="encoder.stages.0.mix0.mmlp.fuse")

"""Register your own model, so that leafseg trains, saves and loads it by name."""

from torch import nn

from leafseg import Predictor, register_model, train
from leafseg.data.render import render_leaf, write_rendered


@register_model
def two_layers(num_classes=3, in_chans=3, width=16):
    return nn.Sequential(
        nn.Conv2d(in_chans, width, 5, padding=2), nn.ReLU(), nn.Conv2d(width, num_classes, 1)
    )


data = write_rendered("rendered", 10, shape=(96, 128), backgrounds=["paper"])
run = train(data, "two_layers", out="runs/two_layers", epochs=20, lr=0.02, model_args={"width": 24})
print(Predictor(run)(render_leaf(99, backgrounds=["paper"]).photo).areas)

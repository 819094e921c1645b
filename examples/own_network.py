"""ECA and MFAB in your own network, on any timm encoder."""

import timm
import torch
import torch.nn.functional as F
from torch import nn

from leafseg.layers import ECA, MFAB


class Net(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.encoder = timm.create_model("resnet10t", features_only=True, out_indices=(1, 3))
        fine, deep = self.encoder.feature_info.channels()
        self.attend, self.merge = ECA(deep), MFAB(deep, fine, 32)
        self.head = nn.Conv2d(32, classes, 1)

    def forward(self, x):
        fine, deep = self.encoder(x)
        logits = self.head(self.merge(self.attend(deep), fine))
        return F.interpolate(logits, x.shape[2:], mode="bilinear")


print(Net()(torch.randn(2, 3, 100, 150)).shape)

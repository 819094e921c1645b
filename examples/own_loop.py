"""A leafseg model in your own PyTorch loop. With a folder: python examples/own_loop.py EXPORT"""

import sys

import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from leafseg import create_model, open_dataset, save_model
from leafseg.data.render import write_rendered
from leafseg.training import CrossEntropyLoss, DiceLoss

export = sys.argv[1] if len(sys.argv) > 1 else write_rendered("rendered", 10, shape=(192, 256))
data = open_dataset(export, "train", size=224, transform=v2.RandomHorizontalFlip())
size = {"input_size": (3, 224, 224)}  # Predictor resizes photos to this
model = create_model("mixseg_t", True, classes=data.classes, pretrained_cfg_overlay=size).train()
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)

for epoch in range(3):
    for images, masks in DataLoader(data, batch_size=4, shuffle=True):
        logits = model(images)
        loss = CrossEntropyLoss()(logits, masks) + DiceLoss()(logits, masks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")

save_model(model, "my_model")

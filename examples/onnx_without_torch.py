"""Measure a photo with onnxruntime, NumPy and Pillow alone, as an app or an edge device would.

leafseg export --model mixseg_t --out model.onnx
python examples/onnx_without_torch.py model.onnx leaf.jpg mask.png
"""

import json
import os
import sys

import numpy as np
from PIL import Image, ImageOps

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

model_path, photo_path, mask_path = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path)
config = json.loads(session.get_modelmeta().custom_metadata_map["leafseg"])
settings, roles = config["preprocessing"], [entry["role"] for entry in config["classes"]]
photo = ImageOps.exif_transpose(Image.open(photo_path)).convert("RGB")

# Resize to about size x size pixels in steps of 32 or, for a file of one size, to fit inside it.
shape, wanted = np.array([photo.height, photo.width]), session.get_inputs()[0].shape[2:]
if isinstance(wanted[0], int):
    height, width = np.rint(shape * (wanted / shape).min()).astype(int).clip(1)
else:
    steps = np.rint(shape * settings["size"] / np.sqrt(shape.prod()) / 32).astype(int)
    height, width = wanted = 32 * steps.clip(1)
pixels = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))
pixels = np.pad(pixels, [(0, wanted[0] - height), (0, wanted[1] - width), (0, 0)], "edge")
image = ((pixels / 255 - settings["mean"]) / settings["std"]).astype(np.float32)

logits = session.run(["logits"], {"image": image.transpose(2, 0, 1)[None]})[0][0]

# Resize the logits to the photo, and only then pick each pixel's class.
planes = [Image.fromarray(plane[:height, :width]) for plane in logits]
mask = np.argmax([plane.resize(photo.size, Image.Resampling.BILINEAR) for plane in planes], 0)
Image.fromarray(mask.astype(np.uint8)).save(mask_path)

areas = np.bincount(mask.ravel(), minlength=len(roles))
leaf, lesion = (areas[[role == kind for role in roles]].sum() for kind in ("leaf", "lesion"))
if None in roles or not {"leaf", "lesion"} <= set(roles) or not leaf + lesion:
    print("No severity: it needs a leaf in the photo, and classes with roles.")
else:
    print(f"Severity {100 * lesion / (leaf + lesion):.2f}%")

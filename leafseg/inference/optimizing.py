"""`optimize`: the fastest form of a model that still gives its logits."""

import copy
import hashlib
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from leafseg.classes import Classes
from leafseg.data.photos import Shape
from leafseg.data.preprocessing import Preprocessing
from leafseg.errors import UsageError, suggest
from leafseg.inference import sessions
from leafseg.inference.checking import MismatchError, as_shape, probe, reference, require_same
from leafseg.inference.devices import fastest_dtype, warm_allocator
from leafseg.inference.folding import fold
from leafseg.inference.folding.convs import ONNX_FORMS
from leafseg.inference.kernel_trials import choose_kernels
from leafseg.inference.loading import ModelLike, inference_copy, plain_config
from leafseg.inference.tracing import to_onnx
from leafseg.models import SegmentationModel
from leafseg.models.checkpoint import fingerprint
from leafseg.models.summary import latency_ms

RUNTIMES = ("auto", "torch", "compile", "onnxruntime", "openvino")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_KEPT_SIZES = 8


class Optimized(nn.Module):
    """A model for inference only: normalised NCHW in, fp32 logits at that size out."""

    #: The ops that run as Triton kernels, having been checked and timed on this device.
    kernels: tuple[str, ...] = ()
    classes: Classes | None = None
    pretrained_cfg: dict[str, Any]
    outputs: int
    #: A hash of the original's layers and weights.
    digest: str

    def __init__(self, run: Callable[[Tensor], Tensor], runtime: str, precision: str) -> None:
        super().__init__()
        self.run, self.runtime, self.precision = run, runtime, precision
        self.eval()

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        return self.run(x)

    def train(self, mode: bool = True) -> "Optimized":
        return super().train(False)

    def __repr__(self) -> str:
        return f"Optimized({self.runtime}, {self.precision}, kernels={self.kernels})"


@torch.inference_mode(False)  # finding what to fold takes an autograd graph
@torch.no_grad()
def optimize(
    model: ModelLike,
    size: int | Shape | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    *,
    device: str | torch.device | None = None,
    kernels: bool = True,
) -> Optimized:
    """A faster copy of a model, checked against it. The original stays as it is, and trainable.

    Args:
        model: A module, a name with pretrained weights, or a checkpoint.
        size: The height and width to prepare, check and time; by default the model's own. Other
            sizes work too, but all runtimes except ``torch`` prepare again for each.
        runtime: ``torch``, ``compile``, ``onnxruntime``, ``openvino``, or ``auto``, which times
            those that are installed (on a CPU, all but ``compile``).
        precision: ``fp32``, ``bf16``, ``fp16``, or ``auto``: 16 bits where the hardware computes
            them natively and the logits stay close.
        device: By default a module's own device, or else the best one present.
        kernels: On a GPU, try each Triton kernel, and keep it if it is right and faster.
    """
    if isinstance(model, Optimized):
        raise UsageError("This model is optimised already. Give the original.")
    require_choices(runtime, precision)
    warm_allocator()
    original = inference_copy(model, device or ("cpu" if runtime in ONNX_FORMS else None))
    x = probe(original, as_shape(Preprocessing.of(original).size if size is None else size))
    with torch.autocast(x.device.type, enabled=False):
        expected = reference(original, x)
        names, found = _candidates(x.device, precision) if runtime == "auto" else [runtime], []
        for name in names:
            try:
                found.append(_checked(original, x, expected, name, precision, kernels))
            except MismatchError as error:
                if name == names[0]:
                    raise
                warnings.warn(f"{error} It is left out.", stacklevel=2)
        fast = min(found, key=lambda one: latency_ms(one, x)) if len(found) > 1 else found[0]
    fast.classes, fast.outputs = getattr(original, "classes", None), expected.shape[1]
    cfg = (
        getattr(original, "pretrained_cfg", None)
        or plain_config(original, x.shape[1]).to_pretrained_cfg()
    )
    fast.pretrained_cfg = {key: value for key, value in cfg.items() if key != "args"}
    fast.digest = hashlib.sha256(
        f"{original}{cfg.get('args')}{fingerprint(original)}".encode()
    ).hexdigest()
    return fast


def require_choices(runtime: str, precision: str) -> None:
    for kind, name, known in (
        ("runtime", runtime, RUNTIMES),
        ("precision", precision, ("auto", *DTYPES)),
    ):
        if name not in known:
            raise UsageError(f"The {kind}s are {', '.join(known)}.{suggest(str(name), known)}")
    if runtime in ONNX_FORMS:
        sessions.import_runtime(runtime)
        if precision not in ("auto", *precisions(runtime, torch.device("cpu"))):
            raise UsageError(f"{runtime} does not compute in {precision} on this CPU.")


def precisions(runtime: str, device: torch.device) -> list[str]:
    """Those that a runtime computes natively on a device, fastest first."""
    native = torch.float32 if runtime == "onnxruntime" else fastest_dtype(device)
    return [
        name
        for dtype in dict.fromkeys((native, torch.float32))
        for name in DTYPES
        if DTYPES[name] == dtype
    ]


def _candidates(device: torch.device, precision: str) -> list[str]:
    if device.type != "cpu":
        return ["torch", "compile"] if device.type == "cuda" else ["torch"]
    usable = (name for name in ONNX_FORMS if precision in ("auto", *precisions(name, device)))
    return ["torch", *filter(sessions.installed, usable)]


def _checked(
    original: nn.Module, x: Tensor, expected: Tensor, runtime: str, precision: str, kernels: bool
) -> Optimized:
    if runtime in ONNX_FORMS and not x.is_cpu:
        raise UsageError(f"{runtime} runs on the CPU here. For a GPU, use torch or compile.")
    eager_cpu = runtime == "torch" and x.is_cpu
    form = runtime if runtime in ONNX_FORMS else "torch-cpu" if eager_cpu else "torch"
    model = checked_fold(original, x, expected, form)
    names = precisions(runtime, x.device) if precision == "auto" else [precision]
    attempts = [(name, torch.channels_last) for name in names]
    if runtime == "torch":  # a network that calls view() may not take channels-last
        attempts.append((names[-1], torch.contiguous_format))
    for name, layout in attempts:
        try:
            if runtime in ONNX_FORMS:
                run = _through_onnx(model, runtime, name)
            else:
                run = _InTorch(model, DTYPES[name], layout, runtime == "compile")
            fast = Optimized(run, runtime, name)
            require_same(fast(x), expected, name)
        except Exception as error:  # compilers and runtimes raise anything
            failure = error
            continue
        if kernels and runtime == "torch":
            fast.kernels = choose_kernels(fast, x, expected, name)
        return fast
    reason = str(failure).strip().partition("\n")[0]
    raise MismatchError(f"This model fails in {runtime} at {name}: {reason}.") from failure


@torch.no_grad()
def checked_fold(original: nn.Module, x: Tensor, expected: Tensor, form: str) -> nn.Module:
    """The folded model or, where a user's changes keep the folds from being exact, the original."""
    try:
        side = 128 if isinstance(original, SegmentationModel) else None  # ours take any size
        folded = fold(original, x[:1, :, :side, :side], form)
        require_same(folded(x), expected)
    except Exception as error:
        warnings.warn(f"This model runs without folds, as with them {error}.", stacklevel=2)
        return original
    return folded


class _InTorch(nn.Module):
    like: Tensor

    def __init__(
        self, model: nn.Module, dtype: torch.dtype, layout: torch.memory_format, compiled: bool
    ) -> None:
        super().__init__()
        self.register_buffer("like", torch.empty(0).to(next(model.parameters()).device, dtype))
        model = model if dtype == torch.float32 else copy.deepcopy(model)  # fp32 may be tried next
        self.model = model.to(dtype=dtype, memory_format=layout)  # type: ignore[call-overload]
        self.last = layout == torch.channels_last
        self.graphs = compiled and self.like.is_cuda
        mode = "reduce-overhead" if self.graphs else None
        self.call = torch.compile(self._call, dynamic=False, mode=mode) if compiled else None

    def _call(self, x: Tensor) -> Tensor:
        layout = torch.channels_last if self.last else torch.contiguous_format
        return self.model(x.to(self.like.dtype).contiguous(memory_format=layout)).float()

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.like.device)
        with torch.autocast(x.device.type, enabled=False):
            if self.call is None:
                return self._call(x)
            logits = self.call(x)
        return logits.clone() if self.graphs else logits  # a CUDA graph reuses its output's memory


def _through_onnx(model: nn.Module, runtime: str, precision: str) -> sessions.Session:
    """Runtimes are fastest at a fixed size, so each size gets its own graph, and its own check."""

    @lru_cache(_KEPT_SIZES)
    @torch.inference_mode(False)
    @torch.no_grad()
    def prepare(*shape: int) -> sessions.Session:
        x = probe(model, (shape[0], shape[1]))
        session = sessions.open_session(to_onnx(model, x).SerializeToString(), runtime, precision)
        require_same(session(x), model(x), precision)
        return session

    return lambda x: prepare(*x.shape[2:])(x)

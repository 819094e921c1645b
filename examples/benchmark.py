"""leafseg's models and smp's side by side: latency, peak memory, training speed and import time.

    python examples/benchmark.py [--device cuda] [--sizes 256 512] [--batches 1 4] [--models ...]

Needs Linux and the baselines and openvino extras. Within a table the settings take turns, so
that a busy moment hits all alike. smp's models get channels-last, the same 16-bit weights, and
the same exporter and sessions, which take a batch photo by photo.
"""

import argparse
import copy
import ctypes
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import segmentation_models_pytorch as smp
import torch

from leafseg import create_model, export, optimize
from leafseg.data.render import write_rendered
from leafseg.inference.devices import fastest_dtype, warm_allocator
from leafseg.inference.optimizing import DTYPES, precisions
from leafseg.inference.sessions import open_session
from leafseg.inference.tracing import to_onnx
from leafseg.models.card import markdown_table
from leafseg.training.losses import SumOfLosses

OURS = ("mixseg_n", "mixseg_t", "manet_mitb2_eca")
PEERS = {
    "smp_deeplabv3plus": partial(smp.DeepLabV3Plus, "mobilenet_v2"),
    "smp_segformer_b0": partial(smp.Segformer, "mit_b0"),
    "smp_unet": partial(smp.Unet, "resnet18"),
    "smp_manet_mitb2": partial(smp.MAnet, "mit_b2"),
}
LAST = torch.channels_last


def build(name, device):
    model = PEERS[name](encoder_weights=None, classes=3) if name in PEERS else create_model(name)
    return model.to(device).eval()


def in_torch(name, model, size, runtime, precision):
    """A function that loads the model, as `memory_mb` wants it."""
    if name in OURS:
        fast = optimize(model, size, runtime, precision)
        return lambda: fast if runtime == "compile" else copy.deepcopy(fast)

    def load():
        peer = copy.deepcopy(model).to(dtype=DTYPES[precision], memory_format=LAST)
        if runtime == "compile":
            peer = torch.compile(peer, mode="reduce-overhead", dynamic=False)
        return lambda x: peer(x.to(DTYPES[precision], memory_format=LAST)).float()

    return load


def settings(name, size, runtimes, device, work):
    """For each runtime and precision, a function that loads the model."""
    model, found, graph = build(name, device), {}, None
    for runtime in runtimes:
        if runtime in ("torch", "compile"):
            for precision in precisions(runtime, device)[::-1]:
                found[f"{runtime} {precision}"] = in_torch(name, model, size, runtime, precision)
            continue
        write = partial(export, model, work / "model.onnx", size, runtime=runtime)
        if name in OURS:
            graph = write().read_bytes()
        elif graph is None:
            graph = to_onnx(model, torch.zeros(1, 3, size, size)).SerializeToString()
        for precision in precisions(runtime, device)[::-1]:
            found[f"{runtime} {precision}"] = partial(open_session, graph, runtime, precision)
        if name in OURS:
            small = write(int8=work / "images").read_bytes()
            rest = precisions(runtime, device)[0]  # of the layers that are not in int8
            found[f"{runtime} int8"] = partial(open_session, small, runtime, rest)
    return found


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def memory_mb(load, x):
    """The loaded model, and the peak memory that loading and running it added."""
    if x.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before, peak = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated
    else:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
        before, peak = resident("VmRSS"), partial(resident, "VmHWM")
    run = load()
    run(x)
    return run, (peak() - before) / 1e6


def take_turns(jobs, device, rounds):
    """Each job's median milliseconds. A turn warms up, and then lasts 0.1 s or one call."""
    times = {key: [] for key in jobs}
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    for _ in range(rounds):
        for key, job in jobs.items():
            time.sleep(0.02)  # the last runtime's threads stop spinning
            job(), wait()
            began = tick = time.perf_counter()
            while tick - began < 0.1:
                job(), wait()
                times[key].append(time.perf_counter() - tick)
                tick = time.perf_counter()
    return {key: 1000 * statistics.median(values) for key, values in times.items()}


@torch.no_grad()
def inference(args, size, work):
    loaders = {name: settings(name, size, args.runtimes, args.device, work) for name in args.models}
    columns = list(dict.fromkeys(setting for found in loaders.values() for setting in found))
    for batch in args.batches:
        x, jobs, peaks = torch.randn(batch, 3, size, size, device=args.device), {}, {}
        for name, found in loaders.items():
            for setting, load in found.items():
                run, peaks[name, setting] = memory_mb(load, x)
                jobs[name, setting] = partial(run, x)
        times = take_turns(jobs, args.device, args.rounds)
        cells = {key: f"{times[key]:.{1 + (times[key] < 2)}f} ({peaks[key]:.0f})" for key in jobs}
        rows = [[name, *(cells.get((name, c), "") for c in columns)] for name in loaders]
        print(f"\n{size} x {size}, batch {batch}: median ms (peak MB)\n")
        print(markdown_table(["Model", *columns], rows), flush=True)


def training(args, size):
    """Forward, the same loss, backward and AdamW, in channels-last and mixed precision."""
    batch, dtype = 16 if args.device.type == "cuda" else 4, fastest_dtype(args.device)
    x = torch.randn(batch, 3, size, size, device=args.device).to(memory_format=LAST)
    target, loss = x.argmax(1), SumOfLosses("ce+dice")

    def step(model, optimizer):
        with torch.autocast(args.device.type, dtype, enabled=dtype != torch.float32):
            logits = model(x)
        optimizer.zero_grad()
        loss(logits, target).backward()
        optimizer.step()

    jobs = {}
    for name in args.train:
        model = build(name, args.device).to(memory_format=LAST).train()
        optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
        jobs[name] = partial(step, model, optimizer)
        if "compile" in args.runtimes and name in OURS:
            jobs[f"{name}, compiled"] = partial(step, torch.compile(model), optimizer)
    times = take_turns(jobs, args.device, args.rounds)
    rows = [(name, f"{1000 * batch / ms:.1f}") for name, ms in times.items()]
    print(f"\nTraining at {size} x {size}, batch {batch}, {dtype}\n")
    print(markdown_table(["Model", "Images a second"], rows), flush=True)


def import_seconds():
    code = "import time, timm; tick = time.time(); from leafseg import create_model; "
    code += "print(time.time() - tick)"
    runs = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(3)]
    return statistics.median(map(float, runs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--sizes", type=int, nargs="+", default=[512])
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--models", nargs="*", default=[*OURS, *PEERS])
    parser.add_argument("--train", nargs="*", default=["mixseg_n", "mixseg_t", "smp_unet"])
    parser.add_argument("--runtimes", nargs="+", help="by default all but, on a CPU, compile")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    on_cpu = args.device.type == "cpu"
    args.runtimes = args.runtimes or [
        "torch",
        *(["onnxruntime", "openvino"] if on_cpu else ["compile"]),
    ]

    warm_allocator()
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = 64
    where = f"{torch.get_num_threads()} threads" if on_cpu else torch.cuda.get_device_name()
    print(f"torch {torch.__version__}, smp {smp.__version__}, {where}")
    with tempfile.TemporaryDirectory() as work:
        write_rendered(work, 2)
        for size in args.sizes:
            if args.models:
                inference(args, size, Path(work))
            if args.train:
                training(args, size)
    print(f"\nImporting create_model after timm: {import_seconds():.3f} s")


if __name__ == "__main__":
    main()

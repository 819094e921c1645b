#!/usr/bin/env bash
# All that needs a GPU, in steps that each aim to stay under ten minutes. Run from the checkout:
#
#   examples/on_a_gpu.sh tests              kernels, models, optimize and training on CUDA
#   examples/on_a_gpu.sh ops                each kernel against its definition
#   examples/on_a_gpu.sh mixseg | manet     inference and training beside smp
#   examples/on_a_gpu.sh train DATA MODEL   seven minutes of training, into $OUT/MODEL
#   examples/on_a_gpu.sh wheels             (anywhere, with a network) fills wheels/
#
# Where the GPU's machine has torch but no network, copy wheels/ there too.
set -euo pipefail
step=${1:?name a step}
OUT=${OUT:-out}

if [ "$step" = wheels ]; then
    exec python -m pip download --dest wheels --no-deps timm einops safetensors pycocotools \
        segmentation-models-pytorch accelerate typer annotated-doc shellingham pytest pluggy iniconfig
fi
if [ -d wheels ] && [ ! -d build/site ]; then
    for wheel in wheels/*.whl; do
        python -m pip install --quiet --no-index --no-deps --target build/site "$wheel" || true
    done
fi
export PYTHONPATH=$PWD:$PWD/build/site
mkdir -p "$OUT"

bench() { python examples/benchmark.py --device cuda "$@"; }
case $step in
    tests) python -m pytest -q tests/ops/test_kernels.py tests/models/test_contract.py \
        tests/inference/test_optimizing.py tests/training/test_train.py -k "test_kernels or gpu" ;;
    ops) python examples/benchmark_ops.py ;;
    mixseg) bench --batches 1 64 --models mixseg_t smp_deeplabv3plus --train ;;
    manet) bench --models manet_mitb2_eca smp_manet_mitb2 --train manet_mitb2_eca smp_manet_mitb2 ;;
    train) python -m leafseg train "$2" --model "$3" --start-from none --minutes 7 --out "$OUT/$3" ;;
    *) echo "There is no step $step." && exit 2 ;;
esac 2>&1 | tee "$OUT/$step.txt"

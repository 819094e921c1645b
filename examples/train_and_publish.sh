#!/usr/bin/env bash
# Train the models that are too large to package, and publish each as ACCOUNT/MODEL.field.
#
#   examples/train_and_publish.sh DATA WORK ACCOUNT [MODEL ...]
#
# It is meant for a GPU, and continues where it stopped. DATA is as in docs/weights.md. STEPS and
# BATCHES (how many times the CPU's batch) set the length. The repositories start private.
set -euo pipefail
data=${1:?give DATA} work=${2:?give WORK} account=${3:?give ACCOUNT}
shift 3
[ $# -gt 0 ] || set -- manet_mitb2_eca mixseg_s mixseg_m mixseg_l
here=$(dirname "$0")

hf auth whoami
python "$here/field_weights/outline.py" "$data" "$work"
python "$here/field_weights/teacher.py" "$data" "$work"
for model in "$@"; do
    python "$here/field_weights/distil.py" "$data" "$work" --model "$model" \
        --steps "${STEPS:-60000}" --batches "${BATCHES:-4}"
    python "$here/field_weights/package.py" "$data" "$work" --model "$model"
    python "$here/publish_weights.py" "$account" "$work/$model.field"
done

"""Publish checkpoints to a Hub account, each as ACCOUNT/NAME. Log in first: hf auth login

    python examples/publish_weights.py ACCOUNT [FOLDER ...] [--public]

Without folders it publishes the packaged weights. New repositories are private unless --public.
"""

import argparse
from pathlib import Path

import leafseg


def publish(account, folders, public):
    for folder in folders:
        print(leafseg.push_to_hub(folder, f"{account}/{folder.name}", private=not public))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("account")
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--public", action="store_true")
    args = parser.parse_args(arguments)
    packaged = sorted(Path(leafseg.__file__).with_name("weights").glob("*/config.json"))
    publish(args.account, args.folders or [path.parent for path in packaged], args.public)


if __name__ == "__main__":
    main()

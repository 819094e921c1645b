"""``python -m leafseg``, which is also how torchrun starts it."""

from leafseg.cli import main

if __name__ == "__main__":
    main()

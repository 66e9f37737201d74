"""`python -m prednext_lightning` is the `prednext` command."""

from prednext_lightning.cli import main

if __name__ == "__main__":
    main()

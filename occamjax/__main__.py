"""`python -m occamjax` is the `occamjax` command."""

from occamjax.cli import main

if __name__ == "__main__":
    main()

"""`python -m hafvf_pymc` is the `hafvf` command."""

import sys

from hafvf_pymc.cli import main

if __name__ == "__main__":
    sys.exit(main())

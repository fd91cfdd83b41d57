"""Measures tracewell beside its peers. See `python3 benches/run.py --help`."""

import sys

from harness.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""Measures tracewell beside legion_prof. See `python3 benches/legion.py --help`."""

import sys

from harness.legion.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""Measures `explain` beside Holistic Trace Analysis. See `python3 benches/explain.py --help`."""

import sys

from harness.explain.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""Measures tracewell's readers and writers. See `python3 benches/formats.py --help`."""

import sys

from harness.formats.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""Measures tracewell beside VizTracer and py-spy. See `python3 benches/recording.py --help`."""

import sys

from harness.record.cli import main

if __name__ == "__main__":
    sys.exit(main())

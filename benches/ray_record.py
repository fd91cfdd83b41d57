"""Measures `tracewell ray record` on a real two-node Ray. See `--help`."""

import sys

from harness.record.cluster import main

if __name__ == "__main__":
    sys.exit(main())

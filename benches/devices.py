"""Measures what recording adds to an NVTX range and to an OpenCL call. See `--help`."""

import sys

from harness.record.devices import main

if __name__ == "__main__":
    sys.exit(main())

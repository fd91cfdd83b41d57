"""Measures memory and time as the number of ranks grows. See `python3 benches/scale.py --help`."""

import sys

from harness.scale import main

if __name__ == "__main__":
    sys.exit(main())

"""Measures the viewer beside Perfetto's UI. See `python3 benches/viewer.py --help`."""

import sys

from harness.browser.cli import main

if __name__ == "__main__":
    sys.exit(main())

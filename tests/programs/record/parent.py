"""Runs its arguments as a child, with the same input and output, and waits for it."""

import subprocess
import sys

from json_lines import allow_attaching

allow_attaching()
sys.exit(subprocess.call(sys.argv[1:]))

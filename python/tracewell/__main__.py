"""`python -m tracewell`: replaces this process with the binary."""

import os
import signal
import sys

from . import _binary
from ._error import Error

try:
    binary = _binary.find()
    # Python ignores these, and a recorded program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(binary, [binary, *sys.argv[1:]])
except (Error, OSError) as error:
    sys.exit(f"error: {error}")

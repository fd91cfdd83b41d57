"""Prints a helper's pid, stops it at the first line of input, and exits at the end of input.

The arguments are the helper (`shell` or `python`), a signal for it or 0 to let it exit with 1, our
own status, and whether we go on for `long` after it.
"""

import os
import subprocess
import sys
import time

from json_lines import say, wait_for_end_of_input

HELPERS = {
    "shell": ["sh", "-c", "read line; exit 1"],
    "python": [sys.executable, "-c", "import sys; sys.stdin.read(); sys.exit(1)"],
}

kind, signal, status, stay = sys.argv[1:]
began = time.monotonic()
helper = subprocess.Popen(HELPERS[kind], stdin=subprocess.PIPE)
say(helper.pid)
os.read(0, 1)
if stay != "long":
    time.sleep(3)
if int(signal):
    helper.send_signal(int(signal))
else:
    helper.stdin.close()
# Every kernel version reports the exit status of a zombie.
os.waitid(os.P_PID, helper.pid, os.WEXITED | os.WNOWAIT)
if stay == "long":
    time.sleep(2 * (time.monotonic() - began))
wait_for_end_of_input()
sys.exit(int(status))

"""Starts a child that prints its pid and aborts at the first line of input. Ends with its input.

With `linger` it leaves the dead child a zombie until then.
"""

import os
import resource
import sys

from json_lines import say, wait_for_end_of_input


def give_up():
    say(os.getpid())
    os.read(0, 1)
    os.abort()


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
child = os.fork()
if child == 0:
    give_up()
os.waitid(os.P_PID, child, os.WEXITED | (os.WNOWAIT if "linger" in sys.argv else 0))
wait_for_end_of_input()

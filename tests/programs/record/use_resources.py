"""Prints its pid. At each line of input it takes the next step, and prints its CPU time."""

import os
import sys
import time

from json_lines import say

say(os.getpid())
sys.stdin.readline()
ballast = b"x" * (200 * 2**20)
while time.process_time() < 1.5:
    pass
say(time.process_time())
sys.stdin.readline()

"""Prints its relation to its terminal, then each signal it gets, until SIGALRM."""

import os
import signal

from json_lines import say

NAMES = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM"]
WATCHED = {getattr(signal, name) for name in NAMES}

signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
say({"pid": os.getpid(), "foreground": os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp()})
while (caught := signal.sigwaitinfo(WATCHED)).si_signo != signal.SIGALRM:
    say([signal.Signals(caught.si_signo).name, "process" if caught.si_pid else "terminal"])

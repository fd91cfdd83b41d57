"""Computes for a while, and then runs its argument in another function."""

import ctypes  # noqa: F401
import multiprocessing
import os  # noqa: F401
import sys
import time


def innocent():
    while time.thread_time() < 0.4:
        pass


def guilty():
    exec(sys.argv[1])


def main():
    innocent()
    guilty()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        worker = multiprocessing.get_context(sys.argv[2]).Process(target=main)
        worker.start()
        worker.join()
    else:
        main()

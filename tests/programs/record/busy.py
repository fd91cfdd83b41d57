"""Has a thread that runs Python, one that computes without the GIL, and one that sleeps.

Prints their ids, and exits at the end of its input.
"""

import hashlib
import threading

from json_lines import allow_attaching, say, wait_for_end_of_input


def spin(label):
    ready.release()
    while True:
        pass


def digest():
    ready.release()
    hashlib.pbkdf2_hmac("sha256", b"text", b"salt", 2**31 - 1)


def rest():
    ready.release()
    never.acquire()


def main():
    threads = [
        threading.Thread(target=rest, name="sleeper", daemon=True),
        threading.Thread(target=digest, name="hasher", daemon=True),
        threading.Thread(target=spin, name="spïnner", args=["top"], daemon=True),
    ]
    for thread in threads:
        thread.start()
        ready.acquire()
    say({thread.name: thread.native_id for thread in threading.enumerate()})
    wait_for_end_of_input()


allow_attaching()
ready, never = threading.Semaphore(0), threading.Lock()
never.acquire()
main()

"""Two threads wait for the end of the input, so that every sample has the same stacks."""

import threading

from json_lines import allow_attaching, wait_for_end_of_input


def rest(label, count):
    wait_for_end_of_input()


allow_attaching()
threading.Thread(target=rest, args=["second", 2], name="companion").start()
rest("first", 1)

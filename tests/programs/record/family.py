"""Makes 100 calls, has children make 5,000 each in the given WAY, and makes 100 more.

Every process that made calls prints its role and its pid.
"""

import multiprocessing
import os
import subprocess
import sys

from json_lines import say

AS_CHILD = [sys.executable, __file__, "child"]


def step():
    pass


def work(role, steps):
    for _ in range(steps):
        step()
    say([role, os.getpid()])


def child():
    work("child", 5000)


def fork():
    children = []
    for _ in range(2):
        children.append(os.fork())
        if children[-1] == 0:
            child()
            os._exit(0)
    for pid in children:
        os.waitpid(pid, 0)


def fork_and_exec():
    for _ in range(2):
        os.spawnv(os.P_WAIT, sys.executable, AS_CHILD)


def through_shell():
    subprocess.run(["sh", "-c", '"$@" & "$@"; wait', "sh", *AS_CHILD], check=True, cwd="/")


def ranks():
    for rank in "01":
        subprocess.run(AS_CHILD, env=os.environ | {"RANK": rank}, check=True)


def pool(method):
    children = [multiprocessing.get_context(method).Process(target=child) for _ in range(2)]
    for process in children:
        process.start()
    for process in children:
        process.join()


def main(way, *arguments):
    if way == "child":
        return child()
    work("parent", 100)
    if way == "exec":
        os.execv(sys.executable, AS_CHILD)
    globals()[way](*arguments)
    work("parent", 100)


if __name__ == "__main__":
    main(*sys.argv[1:])

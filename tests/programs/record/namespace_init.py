"""The first process of new network and process namespaces: runs its arguments with loopback up.

When they end it ends, and the kernel ends whatever they have left behind.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

SET_FLAGS, UP = 0x8914, 1

with socket.socket() as handle:
    fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
command = subprocess.Popen(sys.argv[1:])
while (ended := os.wait())[0] != command.pid:
    pass
sys.exit(os.waitstatus_to_exitcode(ended[1]))

"""Runs a chat in a terminal: types the keys, stops the reply with Ctrl-C, and leaves with Ctrl-D.

Usage: type_into.py KEYS COMMAND...
"""

import os
import pty
import signal
import sys

# The line editor turns bracketed paste on while it reads a line.
READING, DONE_READING = b"\x1b[?2004h", b"\x1b[?2004l"

keys, *command = sys.argv[1:]
child, terminal = pty.fork()
if child == 0:
    os.execv(command[0], command)
signal.alarm(120)


def wait_for(*marks, then=0):
    for mark in marks:
        seen = b""
        while not seen.endswith(mark):
            seen += os.read(terminal, 1)
    for _ in range(then):
        os.read(terminal, 1)


wait_for(READING, b"> ")
os.write(terminal, keys.encode())
wait_for(DONE_READING, b"\n", then=3)
os.write(terminal, b"\x03")
wait_for(READING, b"> ")
os.write(terminal, b"\x04")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

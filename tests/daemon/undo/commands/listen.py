"""Runs a program under a seccomp listener that holds nothing, as some WSL set-ups do."""

import ctypes
import os
import platform
import struct
import sys

NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8
SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]

libc = ctypes.CDLL(None)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
program = struct.pack("HP", 1, ctypes.addressof(allow_all))
libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0)
os.set_inheritable(libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program), True)
os.execv(sys.argv[1], sys.argv[1:])

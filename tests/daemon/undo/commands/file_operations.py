"""Carries out the operations on its standard input. Each list of them is a stage, whose threads run side by side."""

import contextlib
import ctypes
import json
import mmap
import os
import shutil
import struct
import sys
import threading

libc = ctypes.CDLL(None)
AT_FDCWD, AT_SYMLINK_FOLLOW, RENAME_EXCHANGE, OPENAT2 = -100, 0x400, 2, 437
# It is over the size up to which an append keeps the whole file.
LONG = b"long line\n" * 500


@contextlib.contextmanager
def opened(path, flags, **options):
    fd = os.open(path, flags, 0o644, **options)
    try:
        yield fd
    finally:
        os.close(fd)


def write(path, _, text, flags=os.O_TRUNC, **options):
    with opened(path, os.O_WRONLY | os.O_CREAT | flags, **options) as fd:
        os.write(fd, text)


def write_mapped(path, _, text):
    with opened(path, os.O_RDWR) as fd:
        mapping = mmap.mmap(fd, 0)
    mapping[:1] = text[-1:]
    mapping.close()


def write_through_proc(path, other, text):
    with opened(path, os.O_RDONLY) as fd:
        write(f"/proc/self/fd/{fd}", other, text)


def write_in_folder(path, other, text):
    with opened(other, os.O_PATH | os.O_DIRECTORY) as folder:
        write(f"../{os.path.basename(other)}/{os.path.basename(path)}", other, text, dir_fd=folder)


def write_with_openat2(path, _, text):
    how = struct.pack("QQQ", os.O_WRONLY | os.O_CREAT, 0o600, 0)
    fd = libc.syscall(OPENAT2, AT_FDCWD, path.encode(), how, len(how))
    os.write(fd, text)
    os.close(fd)


def write_across_rename(path, other, text):
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
        os.write(fd, text)
        os.rename(path, other)
        os.write(fd, text)


def write_nameless(path, _, text):
    with opened(".", os.O_WRONLY | os.O_TMPFILE) as fd:
        os.write(fd, text)
        libc.linkat(AT_FDCWD, f"/proc/self/fd/{fd}".encode(), AT_FDCWD, path.encode(), AT_SYMLINK_FOLLOW)


def replace(path, other, text):
    temporary = f"{path}.{threading.get_native_id()}"
    write(temporary, other, text)
    os.replace(temporary, path)


def set_mode(path, _, text):
    modes = [0o755, 0o700, 0o555] if os.path.isdir(path) else [0o644, 0o755, 0o444]
    os.chmod(path, modes[text[-1] % 3])


def move_out_and_in(path, other, _):
    outside = os.path.join(os.environ["TMPDIR"], f"moved{threading.get_native_id()}")
    shutil.move(path, outside)
    shutil.move(outside, other)


OPERATIONS = {
    "write": write,
    "write_long": lambda path, other, text: write(path, other, LONG + text),
    "append": lambda path, other, text: write(path, other, text, os.O_APPEND),
    "write_mapped": write_mapped,
    "write_through_proc": write_through_proc,
    "write_in_folder": write_in_folder,
    "write_with_openat2": write_with_openat2,
    "write_across_rename": write_across_rename,
    "write_nameless": write_nameless,
    "replace": replace,
    "truncate": lambda path, _, text: os.truncate(path, text[-1] % 5),
    "set_mode": set_mode,
    "unlink": lambda path, *_: os.unlink(path),
    "remove_tree": lambda path, *_: shutil.rmtree(path),
    "make_folder": lambda path, *_: os.makedirs(path),
    "rename": lambda path, other, _: os.rename(path, other),
    "swap": lambda path, other, _: libc.renameat2(AT_FDCWD, path.encode(), AT_FDCWD, other.encode(), RENAME_EXCHANGE),
    "hard_link": lambda path, other, _: os.link(other, path, follow_symlinks=False),
    "symlink": lambda path, other, _: os.symlink(os.path.abspath(other), path),
    "move_out_and_in": move_out_and_in,
}


def carry_out(operations):
    for name, path, other, number in operations:
        operation = OPERATIONS[name]
        # Many make no sense where they come, and that is part of the test.
        with contextlib.suppress(OSError, ValueError, shutil.Error, RecursionError):
            operation(path, other, f"text {number}".encode())


for stage in json.load(sys.stdin):
    threads = [threading.Thread(target=carry_out, args=[operations]) for operations in stage]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

"""A filter of system calls. The kernel's limits are for each process, so they bind only if no other can be started."""

import errno
import struct
from typing import NamedTuple


class Machine(NamedTuple):
    audit: int
    clone: int
    barred: tuple[int, ...]
    """unshare, and memfd_create, shmget, msgget and semget, whose memory no limit counts. Then fork and vfork."""


MACHINES = {
    "x86_64": Machine(0xC000003E, 56, (272, 319, 29, 68, 64, 57, 58)),
    "aarch64": Machine(0xC00000B7, 220, (97, 279, 194, 186, 190)),
}
# From here on are io_uring, clone3, and x32's calls. Told that they are missing, the C library does without.
NEWER = 425
LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16
ALLOW, FAIL, CLONE_THREAD = 0x7FFF0000, 0x00050000, 0x10000


def one_process(machine: str) -> bytes:
    """Classic BPF. An instruction is its code, how many to skip if true and if false, and its operand."""
    audit, clone, barred = MACHINES[machine]
    refuse, allow = (RETURN, 0, 0, FAIL | errno.EPERM), (RETURN, 0, 0, ALLOW)
    program = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, audit), refuse]
    program += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, NEWER), (RETURN, 0, 0, FAIL | errno.ENOSYS)]
    for number in barred:
        program += [(IF_EQUAL, 0, 1, number), refuse]
    program += [(IF_EQUAL, 1, 0, clone), allow]
    program += [(LOAD, 0, 0, FIRST_ARGUMENT), (IF_ANY_BIT, 0, 1, CLONE_THREAD), allow, refuse]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)

"""Whose program is at the other end of a connection within this machine."""

import ipaddress
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

Address = tuple[str, int]
_TABLES = Path("/proc/net")
_ESTABLISHED = "01"


def is_own(client: Address, server: Address) -> bool:
    """Whether it is this user's or root's, who can both read the database anyway."""
    if (_TABLES / "tcp").exists():
        # The kernel can skip a line of the table while other connections open and close.
        owners = (_listed_owner(client, server) for _ in range(3))
        return next((owner for owner in owners if owner is not None), None) in (os.geteuid(), 0)
    return held_by_own_process(client, server)


def _listed_owner(client: Address, server: Address) -> int | None:
    for table, prefix in (("tcp", ""), ("tcp6", "" if ":" in client[0] else "::ffff:")):
        ends = [_as_listed(prefix + host, port) for host, port in (client, server)]
        with suppress(FileNotFoundError), (_TABLES / table).open() as lines:
            for line in lines:
                # A socket that has been closed is listed as root's, whoever had it.
                if (cells := line.split())[1:4] == [*ends, _ESTABLISHED]:
                    return int(cells[7])
    return None


def _as_listed(host: str, port: int) -> str:
    packed = ipaddress.ip_address(host).packed
    words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
    return f"{''.join(f'{word:08X}' for word in words)}:{port:04X}"


def held_by_own_process(client: Address, server: Address) -> bool:
    """Slower, and blind to a process that may not be inspected, but it needs no /proc."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_ours = process.uids().effective == os.geteuid()
            if is_ours and any((one.laddr, one.raddr) == (client, server) for one in process.net_connections("tcp")):
                return True
    return False

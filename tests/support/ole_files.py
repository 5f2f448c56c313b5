"""A writer of OLE compound files, the container of MSG and HWP 5, for up to 6 MB."""

import struct

_END, _FREE, _TABLE = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD
_STORAGE, _STREAM, _ROOT = 1, 2, 5


class _Sectors:
    def __init__(self, size_bytes):
        self.size_bytes, self.data, self.chain = size_bytes, b"", []

    def add(self, data):
        """The number of the first sector."""
        first, count = len(self.chain), -(-len(data) // self.size_bytes)
        self.data += data.ljust(count * self.size_bytes, b"\0")
        self.chain += [*range(first + 1, first + count), _END][:count]
        return first if count else _END


def _numbers(values, multiple):
    values = [*values, *[_FREE] * (-len(values) % multiple)]
    return struct.pack(f"<{len(values)}I", *values)


def ole(streams):
    """`streams` maps paths, with "/" between storages, to bytes."""
    large, small = _Sectors(512), _Sectors(64)
    inner = {tuple(path.split("/")[:end]) for path in streams for end in range(1, path.count("/") + 2)}
    paths = [(), *sorted(inner, key=lambda path: (path[:-1], len(path[-1]), path[-1].upper()))]
    starts = {path: (small if len(data) < 4096 else large).add(data) for path, data in streams.items()}
    directory = b""
    for number, path in enumerate(paths):
        key = "/".join(path)
        if key in streams:
            kind, start, size = _STREAM, starts[key], len(streams[key])
        else:
            kind, start, size = (_STORAGE, 0, 0) if path else (_ROOT, large.add(small.data), len(small.data))
        following = paths[number + 1 : number + 2]
        sibling = number + 1 if path and following and following[0][:-1] == path[:-1] else _FREE
        child = next((index for index, other in enumerate(paths) if other and other[:-1] == path), _FREE)
        name = ((path[-1] if path else "Root Entry") + "\0").encode("utf-16-le")
        directory += struct.pack("<64sHBBIII36xIQ", name, len(name), kind, 1, _FREE, sibling, child, start, size)
    small_table = _numbers(small.chain, 128)
    small_start, directory_start = large.add(small_table), large.add(directory)
    tables = range(len(large.chain), len(large.chain) + len(large.chain) // 127 + 1)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H10x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<8I", len(tables), directory_start, 0, 4096, small_start, len(small_table) // 512, _END, 0)
    return header + _numbers(tables, 109) + large.data + _numbers([*large.chain, *[_TABLE] * len(tables)], 128)

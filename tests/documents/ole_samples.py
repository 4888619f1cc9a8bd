"""Build OLE compound files and Outlook messages whose streams are under 4,096 bytes."""

import struct

_END, _FREE, _FAT_SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def _allocate_chain(table, storage, data, sector_bytes):
    if not data:
        return _END
    first, count = len(table), -(-len(data) // sector_bytes)
    table += [*range(first + 1, first + count), _END]
    storage += data.ljust(count * sector_bytes, b"\0")
    return first


def _pack_entry(name, kind, sibling, child, start, size):
    encoded = f"{name}\0".encode("utf-16-le")
    values = encoded, len(encoded), kind, 1, _FREE, sibling, child, start, size
    return struct.pack("<64sHBBIII36xIQ", *values)


def build_ole(tree):
    """Build a compound file from a dictionary of streams (bytes) and storages (dictionaries)."""
    entries, mini_table, mini_stream = [b""], [], bytearray()

    def add_children(children):
        sibling = _FREE
        for name, value in children.items():
            if isinstance(value, dict):
                entry = _pack_entry(name, 1, sibling, add_children(value), 0, 0)
            else:
                start = _allocate_chain(mini_table, mini_stream, value, 64)
                entry = _pack_entry(name, 2, sibling, _FREE, start, len(value))
            sibling = len(entries)
            entries.append(entry)
        return sibling

    child, table, sectors = add_children(tree), [_FAT_SECTOR], bytearray()
    start = _allocate_chain(table, sectors, bytes(mini_stream), 512)
    entries[0] = _pack_entry("Root Entry", 5, _FREE, child, start, len(mini_stream))
    packed_table = struct.pack(f"<{len(mini_table)}I", *mini_table)
    mini_start = _allocate_chain(table, sectors, packed_table, 512)
    directory_start = _allocate_chain(table, sectors, b"".join(entries), 512)
    counts = 0, 1, directory_start, 0, 4096, mini_start, -(-len(packed_table) // 512), _END, 0, 0
    signature = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
    header = struct.pack("<8s16x5H6x10I", signature, 0x3E, 3, 0xFFFE, 9, 6, *counts)
    fat = struct.pack(f"<{len(table)}I", *table)
    return header.ljust(512, b"\xff") + fat.ljust(512, b"\xff") + bytes(sectors)


def build_storage(properties, header_bytes=8, attachments=(), recipients=()):
    """Build a MAPI storage. `properties` maps an id to a str, int, bytes or embedded storage."""
    storage = {"__properties_version1.0": bytes(header_bytes)}
    for key, value in properties.items():
        if isinstance(value, int):
            storage["__properties_version1.0"] += struct.pack("<HHIQ", 3, key, 6, value)
        elif isinstance(value, str):
            storage[f"__substg1.0_{key:04X}001F"] = value.encode("utf-16-le")
        else:
            storage[f"__substg1.0_{key:04X}{'000D' if isinstance(value, dict) else '0102'}"] = value
    for prefix, children in (("attach", attachments), ("recip", recipients)):
        for index, child in enumerate(children):
            storage[f"__{prefix}_version1.0_#{index:08X}"] = build_storage(child)
    return storage

"""Decodes the definitions in a journal by the layouts in its header, as docs/journal.md has it."""

import io
import struct
from types import SimpleNamespace

from recorder import CHUNK

DEFINITIONS = 2


def _number(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def _field(stream, kind):
    return stream.read(_number(stream)).decode() if kind == "s" else _number(stream)


def definitions(path, wanted):
    """The records of one kind, without the duplicates that the journal holds."""
    data = path.read_bytes()
    (length,) = struct.unpack_from("<I", data, 20)
    entries = data[256 : 256 + length].decode().split("\0")
    layouts = [entry[len("record=") :].split() for entry in entries if entry.startswith("record=")]
    kinds = {int(tag): (kind, fields) for tag, kind, *fields in layouts}
    found = []
    for start in range(CHUNK, len(data), CHUNK):
        if struct.unpack_from("<I", data, start + 12) != (DEFINITIONS,):
            continue
        stream = io.BytesIO(data[start + 64 : start + CHUNK - 16].rstrip(b"\0") + bytes(16))
        while tag := stream.read(1):
            if tag != b"\0":
                kind, fields = kinds[tag[0]]
                record = SimpleNamespace(**{f[:-2]: _field(stream, f[-1]) for f in fields})
                if kind == wanted and record not in found:
                    found.append(record)
    return found


def exceptions(path):
    """Each as its class, its message, and its functions with their lines from the outermost."""
    names = {name.id: name for name in definitions(path, "name")}
    frames = {frame.id: frame for frame in definitions(path, "frame")}

    def stack(leaf):
        calls = []
        while leaf:
            name, leaf = names[frames[leaf].name], frames[leaf].parent
            calls.append((name.name, name.line))
        return calls[::-1]

    records = definitions(path, "exception")
    return [(getattr(record, "class"), record.message, stack(record.frame)) for record in records]

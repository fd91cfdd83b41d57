"""A plain reader and writer of Legion's binary logs.

A log is a list of records, each a kind and a dict of values, and for each kind a list of fields.
"""

import re
from typing import NamedTuple

REDUCE = 4


class Field(NamedTuple):
    name: str
    type: str
    size: int


def _walk(data):
    """The fields of each kind, then each whole record with its end."""
    at = data.index(b"\n\n") + 2
    names, kinds = {}, {}
    for name, number, text in re.findall(r"(\w+) \{id:(\d+), (.*)\}", data[:at].decode()):
        parts = [part.split(":") for part in text.split(", ")]
        names[int(number)] = name
        kinds[name] = [Field(field, sort, int(size)) for field, sort, size in parts]
    yield kinds, at
    dimensions = 0
    while at + 4 <= len(data):
        kind, values = names[int.from_bytes(data[at : at + 4], "little")], {}
        at += 4
        for name, sort, size in kinds[kind]:
            counts = {"point": dimensions, "array": 2 * dimensions, "uuid": values.get("uuid_size")}
            if name == "redop" and values["mode"] != REDUCE:
                continue
            if size < 0:
                end = (data.find(b"\0", at) + 1) or len(data) + 1
                values[name] = data[at : end - 1].decode(errors="replace")
            else:
                end = at + size * counts.get(sort, 1)
                raw = data[at:end]
                values[name] = raw if sort in counts else int.from_bytes(raw, "little")
            at = end
        dimensions = values.get("max_dim", dimensions)
        if at <= len(data):
            yield (kind, values), at


def read(data):
    kinds, *records = (item for item, _ in _walk(data))
    return records, kinds


def record_ends(data):
    return {end for _, end in _walk(data)}


def kinds_of(records):
    """Each value that any record of a kind has, as a text or eight bytes."""
    kinds = {}
    for kind, values in records:
        for name, value in values.items():
            field = Field(name, "string", -1) if isinstance(value, str) else Field(name, "u64", 8)
            kinds.setdefault(kind, {})[name] = field
    return {kind: list(fields.values()) for kind, fields in kinds.items()}


def write(records, kinds=None, ids=None, version="1011"):
    """A number that a record lacks is written as 0."""
    kinds = kinds or kinds_of(records)
    ids = ids or {kind: number for number, kind in enumerate(kinds, 1)}
    lines = [f"FileType: BinaryLegionProf v: {version}", "legion-of-the-tests"]
    for kind, fields in kinds.items():
        described = ", ".join(":".join(map(str, field)) for field in fields)
        lines.append(f"{kind} {{id:{ids[kind]}, {described}}}")
    parts = ["\n".join([*lines, "", ""]).encode()]
    for kind, values in records:
        parts.append(ids[kind].to_bytes(4, "little"))
        for name, _, size in kinds[kind]:
            value = values.get(name, "" if size < 0 else 0)
            if name == "redop" and values["mode"] != REDUCE:
                continue
            if isinstance(value, str):
                value = value.encode() + b"\0"
            parts.append(value if isinstance(value, bytes) else value.to_bytes(size, "little"))
    return b"".join(parts)

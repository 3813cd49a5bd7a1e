"""The container: a zip of one JSON document and its arrays."""

import json
import math
import os
import secrets
import shutil
import zipfile
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from hdstats.io.values import ARRAY_KINDS, Packer, UnsavableError, unpack

FORMAT, VERSION = "hdstats", 1
DOCUMENT = "document.json"
MOST_BYTES = 2**29  # of all members, unpacked


class RefusedFileError(ValueError):
    """A file that is not read though it may be sound. The message completes "The file ..."."""


def file_type(file: IO[bytes]) -> Literal["zip", "pickle", "gzip", "empty", "other"]:
    """By its first bytes. It leaves the file at its start."""
    start = file.read(2)
    file.seek(0)
    if start in (b"PK", b"P"):
        return "zip"
    if start[:1] == b"\x80":
        return "pickle"
    if start == b"\x1f\x8b":
        return "gzip"
    return "other" if start else "empty"


def to_bytes(document: dict[str, Any]) -> bytes:
    """The same document always gives the same bytes."""
    packer, buffer = Packer(), BytesIO()
    packed = packer.pack({"format": FORMAT, "version": VERSION, **document})
    text = json.dumps(packed, allow_nan=False, separators=(",", ":"))
    members = {DOCUMENT: f"{text}\n".encode()}  # from a zip, R drops a line that has no end
    for name, array in packer.arrays.items():
        npy.write_array(member := BytesIO(), array, version=(1, 0), allow_pickle=False)
        members[name] = member.getvalue()
    if (size := sum(map(len, members.values()))) > MOST_BYTES:
        raise UnsavableError(f"it takes {size:,} bytes, and a file may hold {MOST_BYTES:,}")
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(name)  # dated 1980
            info.create_system, info.external_attr = 3, 0o644 << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write_atomically(path: Path, content: bytes) -> None:
    path = Path(os.path.realpath(path))  # write through a link, as `open` does
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {str(path)!r}: its folder does not exist.")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"Cannot save {str(path)!r}: it is a folder or a device. Give the name of a file.")
    # Not from `tempfile`, whose files only their owner can read.
    partial = path.with_name(f".hdstats-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read_document(file: IO[bytes]) -> dict[str, Any]:
    """Each member's checksum is verified as it is read."""
    with zipfile.ZipFile(file) as archive:
        members = {info.filename: info for info in archive.infolist()}
        if (size := sum(info.file_size for info in members.values())) > MOST_BYTES:
            raise RefusedFileError(f"would unpack to {size:,} bytes, which is over the size limit of {MOST_BYTES:,}.")
        if DOCUMENT not in members:
            raise RefusedFileError(f"is damaged, or not an hdstats file: it is a zip without {DOCUMENT}.")

        def read(name: str) -> bytes:
            if name not in members:
                raise ValueError(f"its member {name!r} is missing")
            if members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"its member {name!r} is compressed by another method than deflate")
            with archive.open(members[name]) as member:
                return member.read(members[name].file_size + 1)  # no more, whatever it unpacks to

        document = json.loads(read(DOCUMENT))
        _check_version(document)
        return unpack(document, cache(lambda name: _array(name, read(name))))


def _check_version(document: object) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RefusedFileError(f"is not an hdstats file: its {DOCUMENT} is of another format.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise RefusedFileError(
            f"has format version {version}, from a newer hdstats. This one reads up to version {VERSION}. "
            "Upgrade hdstats."
        )


def _array(name: str, content: bytes) -> np.ndarray:
    """The header is checked first, since NumPy would allocate whatever it claims."""
    npy.read_magic(member := BytesIO(content))
    shape, _, dtype = npy.read_array_header_1_0(member)
    if dtype.kind not in ARRAY_KINDS or dtype.itemsize == 0:
        raise ValueError(f"its member {name!r} holds {dtype}, which is not allowed")
    if math.prod(shape) * dtype.itemsize != len(content) - member.tell():
        raise ValueError(f"its member {name!r} does not have the shape {shape} that it claims")
    return npy.read_array(BytesIO(content), allow_pickle=False)

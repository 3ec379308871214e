"""A document on disk: written atomically, and read within limits."""

from __future__ import annotations

import gzip
import io
import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from cgboost.files import archive, text

MAX_FOREIGN_BYTES = 2**30  # a larger text is read only if it opens as `save` writes it

_OPENING = b'{"format":"cgboost"'
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**20


def write(document: dict[str, Any], where: str | os.PathLike[str]) -> None:
    name = Path(where).name.lower()
    content = archive.write(document) if name.endswith(".cgb") else text.write(document)
    if name.endswith(".gz"):
        content = _compressed(content)
    _replace(Path(os.path.realpath(where)), content)


def _compressed(content: bytes) -> bytes:
    packed = gzip.compress(content, 6, mtime=0)
    if len(content) > text.most_unpacked(len(packed)):  # it would be taken for a gzip bomb
        return gzip.compress(content, 0, mtime=0)
    return packed


def _replace(path: Path, content: bytes) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no directory {path.parent}")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot save to {path}: it is not a regular file; give a file's name")
    draft = path.with_name(f".cgboost-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync_directory(path.parent)


def _sync_directory(path: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot; the file is whole either way
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read(where: str | os.PathLike[str]) -> Any:
    path = Path(where)
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        opening = file.read(len(_OPENING))
        file.seek(0)
        if opening.startswith(archive.MAGIC):
            return archive.read(file, status.st_size)
        if opening.startswith(_GZIP_MAGIC):
            content = _unpacked(file, status.st_size)
        else:
            _check_size(status.st_size, opening)
            content = file.read()
    if content.startswith(archive.MAGIC):
        return archive.read(io.BytesIO(content), status.st_size)
    if content.startswith(b"\x80"):
        raise ValueError("it looks like a pickle; if you trust it, use pickle.load or joblib.load")
    return text.read(content)


def _unpacked(packed: BinaryIO, packed_size: int) -> bytes:
    content = io.BytesIO()
    try:
        with gzip.open(packed) as file:
            content.write(opening := file.read(len(_OPENING)))
            _check_size(packed_size, opening)
            while content.write(file.read(_CHUNK)):
                _check_size(content.tell(), opening)
                if content.tell() > text.most_unpacked(packed_size):
                    raise ValueError(
                        f"it unpacks to more than {text.MAX_EXPANSION} times its size; if you "
                        "trust it, unpack it with gunzip first"
                    )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"its gzip data is cut short or damaged ({error})") from error
    return content.getvalue()


def _check_size(size: int, opening: bytes) -> None:
    if size > MAX_FOREIGN_BYTES and opening != _OPENING:
        raise ValueError(
            f"it has more than {MAX_FOREIGN_BYTES:,} bytes, and does not start with "
            f"{_OPENING.decode()}"
        )

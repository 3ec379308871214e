"""A document on disk: written atomically, and read within limits."""

from __future__ import annotations

import gzip
import io
import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from cgboost.files import archive, text

Place: TypeAlias = str | os.PathLike[str] | BinaryIO

MAX_FOREIGN_BYTES = 2**30  # a larger text is read only if it opens as `save` writes it

_OPENING = b'{"format":"cgboost"'
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**20


def name_of(where: Place) -> str:
    """A path, or the name that a file object was opened under. It may have none."""
    name = where if isinstance(where, str | os.PathLike) else getattr(where, "name", "")
    return os.fspath(name) if isinstance(name, str | os.PathLike) else ""


def write(document: dict[str, Any], where: Place) -> None:
    name = name_of(where).lower()
    content = archive.write(document) if name.endswith(".cgb") or not name else text.write(document)
    if name.endswith(".gz") and not isinstance(where, gzip.GzipFile):
        content = _compressed(content)
    if isinstance(where, str | os.PathLike):
        _replace(Path(os.path.realpath(where)), content)
    else:
        _checked(where, "write").write(content)


def _checked(file: Any, method: str) -> Any:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"a model needs a path, or a file object that is open in binary mode, as by "
            f"open(path, '{method[0]}b'), not {type(file).__name__}"
        )
    return file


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


def read(where: Place) -> Any:
    if not isinstance(where, str | os.PathLike):
        content = _checked(where, "read").read()
        return _read(io.BytesIO(content), len(content))
    path = Path(where)
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        return _read(file, status.st_size)


def _read(file: BinaryIO, size: int) -> Any:
    opening = file.read(len(_OPENING))
    file.seek(0)
    if opening.startswith(archive.MAGIC):
        return archive.read(file, size)
    if opening.startswith(_GZIP_MAGIC):
        content = _unpacked(file, size)
    else:
        _check_size(size, opening)
        content = file.read()
    if content.startswith(archive.MAGIC):
        return archive.read(io.BytesIO(content), size)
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

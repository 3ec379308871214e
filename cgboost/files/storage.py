"""A JSON document on disk: written atomically, and read within limits."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np

MAX_FOREIGN_BYTES = 2**30  # a larger text is read only if it opens as `save` writes it
MAX_NESTING = 64
MAX_EXPANSION, FREE_EXPANSION = 20, 2**20  # what gzip may unpack to: a factor, plus bytes

_OPENING = b'{"format":"cgboost"'
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**20
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def write(document: dict[str, Any], where: str | os.PathLike[str]) -> None:
    text = json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # A lone surrogate has no UTF-8, and this gives JSON's own escape for it.
    content = f"{text}\n".encode(errors="backslashreplace")
    path = Path(where)
    if path.name.lower().endswith(".gz"):
        content = _compressed(content)
    _replace(Path(os.path.realpath(path)), content)


def _compressed(content: bytes) -> bytes:
    packed = gzip.compress(content, 6, mtime=0)
    if len(content) > _most_unpacked(len(packed)):  # it would be taken for a gzip bomb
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
        if opening.startswith(_GZIP_MAGIC):
            content = _unpacked(file, status.st_size)
        else:
            _check_size(status.st_size, opening)
            content = file.read()
    if content.startswith(b"\x80"):
        raise ValueError("it looks like a pickle; if you trust it, use pickle.load or joblib.load")
    _check_nesting(content)
    try:
        return json.loads(content.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except ValueError as error:
        raise ValueError(f"it is cut short or is not JSON ({error})") from error


def _most_unpacked(packed_size: int) -> int:
    return MAX_EXPANSION * packed_size + FREE_EXPANSION


def _unpacked(packed: BinaryIO, packed_size: int) -> bytes:
    content = io.BytesIO()
    try:
        with gzip.open(packed) as file:
            content.write(opening := file.read(len(_OPENING)))
            _check_size(packed_size, opening)
            while content.write(file.read(_CHUNK)):
                _check_size(content.tell(), opening)
                if content.tell() > _most_unpacked(packed_size):
                    raise ValueError(
                        f"it unpacks to more than {MAX_EXPANSION} times its size; if you trust it, "
                        "unpack it with gunzip first"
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


def _check_nesting(content: bytes) -> None:
    """The parser recurses, and would overrun the stack under a raised recursion limit."""
    brackets = np.frombuffer(_STRING.sub(b"", content).translate(None, _NOT_BRACKETS), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise ValueError(f"it is nested more than {MAX_NESTING} deep")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")

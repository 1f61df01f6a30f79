"""The files that a path, a folder or an s3:// prefix stands for."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from odolake_wire.errors import OdolakeError

# What lies beside logs in a folder and is none: notes, DBCs, and a CANedge's own files.
_NOT_LOGS = re.compile(
    r"(licen[cs]e|readme|notice).*|.*\.(dbc|md|bin|p7b|png|jpe?g|pdf)|thumbs\.db|desktop\.ini"
    r"|(device|aggregations|(config|schema|uischema)-[\d.]+)\.json",
    re.IGNORECASE,
)
_HIDDEN = (".", "__MACOSX", "System Volume Information", "$RECYCLE.BIN")


@dataclass(frozen=True)
class Found:
    location: str  # a path or an s3:// URL
    inside: str  # its path under the folder that was given; empty if it was given itself

    @property
    def name(self) -> str:
        return PurePosixPath(self.location).name

    @property
    def absolute(self) -> str:
        return self.location if "://" in self.location else str(Path(self.location).absolute())

    @contextlib.contextmanager
    def local(self) -> Iterator[Path]:
        if not self.location.startswith("s3://"):
            yield Path(self.location)
            return
        from odolake_collector.storage.s3 import S3Store

        store = S3Store(self.location.rpartition("/")[0])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / self.name
            with store.explained():
                store.client.download_file(store.bucket, store.path(self.name), str(path))
            yield path


def find_files(given: str) -> list[Found]:
    if given.startswith("s3://"):
        base, keys = given.rstrip("/"), _keys_under(given.rstrip("/"))
    elif Path(given).is_dir():
        base, keys = str(Path(given)), list(_files_under(Path(given)))
    else:
        base, keys = given, []
    if not keys and not Path(given).is_dir():
        return [Found(base, "")]
    found = [Found(f"{base}/{key}", key) for key in sorted(keys) if _may_be_log(key)]
    if not found:
        raise OdolakeError(f"{given} holds no logs")
    return found


def _files_under(top: Path) -> Iterator[str]:
    """Links to folders are followed, unless they lead back up."""
    for walked, folders, names in os.walk(top, followlinks=True):
        here = Path(walked)
        above = {each.resolve() for each in (here, *here.absolute().parents)}
        folders[:] = [name for name in folders if (here / name).resolve() not in above]
        paths = (here / name for name in names)
        yield from (path.relative_to(top).as_posix() for path in paths if path.is_file())


def _keys_under(url: str) -> list[str]:
    from odolake_collector.storage.s3 import S3Store

    keys = [entry.key for entry in S3Store(url).entries()]
    if not keys and url.count("/") == 2:
        raise OdolakeError(f"{url} holds no logs")
    return keys


def _may_be_log(key: str) -> bool:
    parts = key.split("/")
    hidden = any(part.startswith(_HIDDEN) for part in parts)
    return not hidden and not _NOT_LOGS.fullmatch(parts[-1])

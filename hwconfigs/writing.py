"""Writing so that a failure leaves nothing half done, and no file of the user's is lost."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import NpulabError
from .guard import Content, Guard, PathLike, is_input


def _is_stream(target: Path) -> bool:
    """A pipe, a device or an open descriptor, which is written through and not replaced."""
    descriptor = str(target.absolute()).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return descriptor or (target.exists() and not target.is_file() and not target.is_dir())


class Drafts:
    """Files that are written beside their targets, and moved in only when all are whole."""

    def __init__(self) -> None:
        self.guard = Guard()
        self.drafts: dict[Path, Path] = {}
        self.outdated: list[tuple[Path, Path]] = []
        self.current = Path()  # the target that an error is about

    def path(self, target: PathLike, content: Content = Content.OTHER, format: str = "") -> Path:
        """Where to write what will become `target`."""
        self.current = target = Path(target)
        if target not in self.drafts:
            if _is_stream(target):
                folder = Path(tempfile.gettempdir())
            else:
                self.guard.check(target, content, format)
                folder = Path(os.path.realpath(target)).parent
                if target.is_dir():
                    raise IsADirectoryError("it is a folder")
                folder.mkdir(parents=True, exist_ok=True)
            self.drafts[target] = folder / f".draft{uuid.uuid4().hex}{target.suffix}"
        return self.drafts[target]

    def write(
        self,
        target: PathLike,
        data: str | bytes | memoryview,
        content: Content = Content.OTHER,
        format: str = "",
    ) -> None:
        draft = self.path(target, content, format)
        draft.write_bytes(data.encode() if isinstance(data, str) else data)

    def retire(self, path: Path, root: Path) -> None:
        """Deletes what an earlier run wrote, unless it is written again or in use.

        Folders below `root` that this leaves empty go too.
        """
        self.outdated.append((path, root))

    def commit(self) -> None:
        unwanted = [
            (path, root)
            for path, root in self.outdated
            if path not in self.drafts and path.is_file()
            if not is_input(path) and not self.guard.owner_of(path)
        ]
        for target, draft in self.drafts.items():
            self.current = target
            if _is_stream(target):
                with draft.open("rb") as source, target.open("ab") as stream:
                    shutil.copyfileobj(source, stream)
            else:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                os.replace(draft, os.path.realpath(target))
        for path, root in unwanted:
            self.current = path
            path.unlink(missing_ok=True)
            for folder in path.relative_to(root).parents[:-1]:
                with suppress(OSError):  # it holds something else
                    (root / folder).rmdir()


@contextmanager
def replacing() -> Iterator[Drafts]:
    drafts = Drafts()
    try:
        yield drafts
        drafts.commit()
    except OSError as error:
        raise NpulabError(
            f"{drafts.current}: cannot be written: {error.strerror or error}. Choose another place."
        ) from None
    finally:
        for draft in drafts.drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def write_file(path: PathLike, data: str | bytes) -> None:
    with replacing() as drafts:
        drafts.write(path, data)

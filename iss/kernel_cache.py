"""The folder of compiled kernels. Numba trusts its files blindly, so each is checked before use."""

import atexit
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for place in (folder, *filter(Path.is_dir, folder.rglob("*"))):
            tempfile.TemporaryFile(dir=place).close()
    except OSError:
        return False
    return True


def usable_folder(name: str) -> Path:
    """Numba reads only a cache that it can write, so a read-only one is copied."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("NPULAB_CACHE") or Path(home, "npulab"), name)
    if _is_writable(folder):
        return folder
    spare, owner = Path(tempfile.mkdtemp(prefix="npulab-")), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a forked child
            shutil.rmtree(spare, ignore_errors=True)

    with suppress(OSError):
        for path in filter(Path.is_file, folder.rglob("*")):
            copy = spare / path.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    return spare


class KernelFiles:
    """Numba's files for one kernel, and beside them, their checksum."""

    def __init__(self, folder: Path, stem: str) -> None:
        self.folder, self.stem, self.checksum = folder, stem, folder / f"{stem}.sha256"

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.stem}-*.nb[ic]"))

    def _digest(self) -> bytes:
        digest = hashlib.sha256()
        for path in self._files():
            digest.update(path.name.encode() + path.read_bytes())
        return digest.hexdigest().encode()

    def are_whole(self) -> bool:
        with suppress(OSError):
            return bool(self._files()) and self.checksum.read_bytes() == self._digest()
        return False

    def discard(self) -> None:
        for path in self._files():
            with suppress(OSError):
                path.unlink()

    def seal(self) -> None:
        with suppress(OSError):  # without a checksum, the next run just compiles again
            self.checksum.write_bytes(self._digest())

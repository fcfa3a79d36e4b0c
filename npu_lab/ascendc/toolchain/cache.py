"""An on-disk cache of compiler outputs, keyed by their inputs.

An entry is a SHA-256 checksum of its name and payload, followed by the payload.
"""

import hashlib
import importlib.metadata
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from npu_lab.ascendc.toolchain.clang import PACKAGE_DIRECTORY

FORMAT_VERSION = 2
MAX_ENTRIES = 1000  # for each suffix; a build takes about 100 KB
_CHECKSUM_BYTES = 32


def get_directory() -> Path:
    return Path(os.environ.get("NPU_LAB_CACHE") or platformdirs.user_cache_dir("npu-lab")) / "cpp"


def get_or_build(
    key: object,
    suffix: str,
    build: Callable[[Path], bytes],
    *,
    depends_on_package: bool = True,
    is_cacheable: Callable[[], bool] = lambda: True,
) -> bytes:
    """Return the entry for `key`. If it is missing or damaged, call `build(temporary_directory)`.

    A second process that needs the same entry waits for the first. The result is stored atomically,
    and only if `is_cacheable()` holds after the build.
    """
    tools = _hash_package() if depends_on_package else importlib.metadata.version("ziglang")
    name = hashlib.sha256(repr((FORMAT_VERSION, tools, key)).encode()).hexdigest()[:32]
    path = get_directory().resolve() / f"{name}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Each suffix has its own locks, because a build may have to build a library.
    with FileLock(path.with_name(f"{name[:2]}{suffix}.lock")):
        if (payload := _read_entry(path)) is not None:
            return payload
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            payload = build(Path(directory))
            if is_cacheable():
                entry = Path(directory, "entry")
                entry.write_bytes(_compute_checksum(path, payload) + payload)
                entry.replace(path)
    _evict_oldest(suffix)
    return payload


def _read_entry(path: Path) -> bytes | None:
    """Return the payload at `path`, or None if the entry is missing, unreadable or damaged."""
    try:
        data = path.read_bytes()
        path.touch()
    except OSError:
        return None
    checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return payload if checksum == _compute_checksum(path, payload) else None


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


@cache
def _hash_package() -> str:
    """Hash the inputs that all builds share: our files and the compiler's version."""
    digest = hashlib.sha256(importlib.metadata.version("ziglang").encode())
    for pattern in ("include/**/*", "library/**/*", "toolchain/*.py"):
        for path in sorted(filter(Path.is_file, PACKAGE_DIRECTORY.glob(pattern))):
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def _evict_oldest(suffix: str) -> None:
    with FileLock(get_directory() / "eviction.lock"):
        entries = list(get_directory().glob(f"*{suffix}"))
        if len(entries) > MAX_ENTRIES:
            for path in sorted(entries, key=lambda path: path.stat().st_mtime)[: MAX_ENTRIES // 10]:
                with suppress(PermissionError):  # Windows cannot delete a file that is being read.
                    path.unlink()

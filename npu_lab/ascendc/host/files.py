"""File access for host code, restricted to one directory and the standard streams."""

import codecs
import errno
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from npu_lab.ascendc.host.limits import OutputQuota

# The guest uses Linux's flag and errno values on every platform.
_WRITE_ONLY, _READ_WRITE = 1, 2
_FLAGS = {0o100: os.O_CREAT, 0o200: os.O_EXCL, 0o1000: os.O_TRUNC, 0o2000: os.O_APPEND}
_ERRORS = {errno.ENOENT: 2, errno.EBADF: 9, errno.EACCES: 13, errno.EEXIST: 17, errno.EISDIR: 21}
_OTHER_ERROR = 5


class FileSystem:
    """Resolves paths from `working_directory`, and denies those outside `root_directory`.

    If `root_directory` is None, every path is denied.
    """

    def __init__(
        self, root_directory: Path | None = None, working_directory: Path | None = None
    ) -> None:
        self.root_directory, self.working_directory = (
            root_directory,
            working_directory or root_directory or Path(),
        )
        self.denied_paths: dict[str, None] = {}  # an ordered set
        self.missing_paths: dict[Path, None] = {}  # paths that raised FileNotFoundError
        self.quota = OutputQuota()
        self._stdin_buffer = io.BytesIO()  # the standard input that has been read so far
        self._open_files: dict[int, BinaryIO] = {0: self._stdin_buffer}
        self._decoders = {n: codecs.getincrementaldecoder("utf-8")("replace") for n in (1, 2)}

    def close_files(self) -> None:
        for file in self._open_files.values():
            file.close()

    def open_file(self, name: str, flags: int) -> int:
        path = self._resolve_path(name)
        access = {_WRITE_ONLY: os.O_WRONLY, _READ_WRITE: os.O_RDWR}.get(flags & 3, os.O_RDONLY)
        os_flags = access | sum(native for linux, native in _FLAGS.items() if flags & linux)
        os_flags |= getattr(os, "O_BINARY", 0)
        mode = {os.O_WRONLY: "w", os.O_RDWR: "r+"}.get(access, "r")
        descriptor = max(2, *self._open_files, 0) + 1
        self._open_files[descriptor] = io.FileIO(
            path, mode, opener=lambda file, _: os.open(file, os_flags, 0o666)
        )
        return descriptor

    def close_file(self, descriptor: int) -> int:
        if descriptor > 2:
            self._get_file(descriptor).close()
            del self._open_files[descriptor]
        return 0

    def read_file(self, descriptor: int, size_bytes: int) -> bytes:
        data = self._get_file(descriptor).read(min(size_bytes, 2**31))
        if descriptor == 0 and not data:
            self._stdin_buffer.write(line := sys.stdin.readline().encode())
            self._stdin_buffer.seek(-len(line), os.SEEK_CUR)
            data = self._stdin_buffer.read(size_bytes)
        return data

    def write_file(self, descriptor: int, data: memoryview) -> int:
        self.quota.count_write(data, is_terminal=descriptor in self._decoders)
        if descriptor in self._decoders:
            text = self._decoders[descriptor].decode(bytes(data))
            (sys.stdout if descriptor == 1 else sys.stderr).write(text)
            return len(data)
        return self._get_file(descriptor).write(data)

    def seek_file(self, descriptor: int, offset: int, whence: int) -> int:
        return self._get_file(descriptor).seek(offset, whence)

    def get_size(self, name: str | None, descriptor: int) -> int:
        if name is None:
            return os.fstat(self._get_file(descriptor).fileno()).st_size
        if (path := self._resolve_path(name)).is_dir():
            raise IsADirectoryError(errno.EISDIR, name)
        return path.stat().st_size

    def make_directory(self, name: str) -> int:
        self._resolve_path(name).mkdir()
        return 0

    def remove_file(self, name: str) -> int:
        if not (path := self._resolve_path(name)).exists():
            return -_ERRORS[errno.ENOENT]  # Not recorded as missing: the program does not need it.
        path.unlink()
        return 0

    def wrap_system_call(self, call: Callable[..., int]) -> Callable[..., int]:
        """Wrap `call` to return -errno on an OSError, as a Linux system call does."""

        def run_system_call(*arguments: int) -> int:
            try:
                return call(*arguments)
            except BrokenPipeError:
                raise  # The reader has closed the pipe, as after `| head`.
            except OSError as error:
                if isinstance(error, FileNotFoundError):
                    self.missing_paths[Path(error.filename)] = None
                return -_ERRORS.get(error.errno or 0, _OTHER_ERROR)

        return run_system_call

    def _get_file(self, descriptor: int) -> BinaryIO:
        if descriptor not in self._open_files:
            raise OSError(errno.EBADF, "not open")
        return self._open_files[descriptor]

    def _resolve_path(self, name: str) -> Path:
        path = Path(os.path.realpath(self.working_directory / name))  # Resolves symbolic links too.
        if self.root_directory is None or not path.is_relative_to(self.root_directory):
            self.denied_paths[name] = None
            raise PermissionError(errno.EACCES, name)
        return path

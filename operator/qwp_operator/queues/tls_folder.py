"""The files of a pool's TLS Secret, since OpenSSL reads a certificate and its key only from files.

Pools whose Secrets are equal share a folder. redis-py then gives them one SSLContext, which takes
most of a MiB.
"""

import shutil
import tempfile
import threading
import weakref
from pathlib import Path

TlsFiles = tuple[tuple[str, bytes], ...]  # file name and content


class TlsFolder:
    """The files are removed as soon as nothing refers to it."""

    def __init__(self, files: TlsFiles) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="qwp-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        for name, content in files:
            (self.path / name).write_bytes(content)


_lock = threading.Lock()
_folders: weakref.WeakValueDictionary[TlsFiles, TlsFolder] = weakref.WeakValueDictionary()


def shared_folder(files: TlsFiles) -> TlsFolder:
    with _lock:
        folder = _folders[files] = _folders.get(files) or TlsFolder(files)
        return folder

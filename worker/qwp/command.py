"""Handlers that are other programs."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from qwp.errors import QueueError
from qwp.pipes import CHUNK_BYTES, ChunkReader

if TYPE_CHECKING:
    from subprocess import Popen

    from qwp.job import Job

log = logging.getLogger("qwp.command")

TAIL_BYTES = 2000


def command(arguments: Sequence[str | os.PathLike[str]]) -> Callable[[Any, Job], None]:
    """Return a handler that runs a program, without a shell, with the job's JSON on its stdin.

    What the program prints is logged. A non-zero exit fails the attempt with the end of its stderr.
    """
    if isinstance(arguments, str | bytes) or not arguments:
        raise TypeError(
            f'qwp.command takes a program and its arguments as a list, such as ["php", "run.php"],'
            f" not {arguments!r}"
        )
    argv = [os.fspath(argument) for argument in arguments]

    def run_command(payload: Any, job: Job) -> None:
        _run(argv, job.data)

    return run_command


def _run(argv: list[str], data: bytes) -> None:
    from subprocess import PIPE, Popen

    # Messages name the program alone: its arguments may hold a password.
    program = argv[0]
    try:
        # No new session: a timeout kills the executor's process group, and so the program too.
        process = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0)
    except OSError as error:
        raise QueueError(f"cannot run {program}: {error.strerror}") from None
    tails = {"stdout": b"", "stderr": b""}
    with process:
        for stream, lines in _feed_and_read(process, data):
            tails[stream] = (tails[stream] + lines)[-TAIL_BYTES:]
            for line in lines.decode(errors="replace").splitlines():
                if line.strip():
                    log.info("%s", line, extra={"stream": stream})
    if process.returncode:
        # PHP without a php.ini prints its fatal errors to stdout.
        tail = (tails["stderr"].strip() or tails["stdout"].strip()).decode(errors="replace")
        raise QueueError(
            f"{program} {_describe_exit(process.returncode)}" + (f": {tail}" if tail else "")
        )


def _feed_and_read(process: Popen[bytes], data: bytes) -> Iterator[tuple[str, bytes]]:
    """Feed `data` to the program and yield its output in whole lines, in bounded memory."""
    import selectors

    assert process.stdin and process.stdout and process.stderr
    unsent, reader = memoryview(data), ChunkReader()
    unfinished = {"stdout": b"", "stderr": b""}
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE, "stdin")
        selector.register(process.stdout, selectors.EVENT_READ, "stdout")
        selector.register(process.stderr, selectors.EVENT_READ, "stderr")
        while selector.get_map():
            # Something that the program left in the background may keep the pipes open.
            exited = process.poll() is not None
            ready = selector.select(0 if exited else 0.1)
            if exited and not ready:
                break
            for key, _ in ready:
                if key.data == "stdin":
                    try:
                        unsent = unsent[os.write(key.fd, unsent[:CHUNK_BYTES]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := reader.read(key.fd):
                    output = unfinished[key.data] + chunk
                    end = len(output) if len(output) > CHUNK_BYTES else output.rfind(b"\n") + 1
                    unfinished[key.data] = output[end:]
                    yield key.data, output[:end]
                else:
                    selector.unregister(key.fileobj)
    yield from unfinished.items()


def _describe_exit(status: int) -> str:
    import signal

    if status > 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"

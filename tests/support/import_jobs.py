"""Followed jobs for the commands and the dashboard to show, and a real worker that runs them."""

import pytest

from tests.support.records import wait_for_status

QUEUE = "imports"
HANDLERS = """
    import pathlib, time

    def hold(payload, job):
        job.progress(0.4, payload.get("message", "row 4,000"))
        while not (job.cancelled or pathlib.Path("gate").exists()):
            time.sleep(0.02)
        return {"rows": 10_000}

    def chunk(payload, job):
        if "error" in payload:
            raise ValueError(payload["error"])
        return hold(payload, job) if "hold" in payload else payload.get("result")

    HANDLERS = {"import": hold, "chunk": chunk, "finish": lambda payload: None}
"""


class Imports:
    def __init__(self, client, start_worker, folder):
        self._client, self._start_worker, self._folder = client, start_worker, folder

    def start_worker(self):
        flags = f"--queues={QUEUE}", "--consumer-name=importer", "--concurrency=2"
        return self._start_worker(*flags, handlers=HANDLERS)

    def push(self, job="chunk", delay_seconds=0, **payload):
        return self._client.push(QUEUE, job, payload, 1, delay_seconds, keep_result=3600)

    def push_batch(self, payloads, then_queue=QUEUE):
        return self._client.push_batch(QUEUE, "chunk", payloads, 1, then=(then_queue, "finish", {}))

    def wait_for(self, job_id, **fields):
        wait_for_status(self._client, job_id, **fields)
        return job_id

    def running(self, **payload):
        """The id of a job that has reported 40%, and runs until cancelled or `let_finish`."""
        return self.wait_for(self.push("import", **payload), progress=0.4)

    def ended(self, **payload):
        return self.wait_for(self.push(**payload), ended=True)

    def let_finish(self):
        (self._folder / "gate").touch()


@pytest.fixture
def imports(client, start_worker, tmp_path):
    return Imports(client, start_worker, tmp_path)

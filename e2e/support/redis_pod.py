"""A Redis in the cluster, with AOF on, that the test can also reach and disturb."""

import contextlib
import json
import time
import uuid

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from e2e.support import images
from e2e.support.cluster import RESTRICTED, is_ready, until


def php_job(queue, name="work", payload=None, max_attempts=3):
    """A job as the PHP producer writes it."""
    return {
        "id": uuid.uuid4().hex,
        "queue": queue,
        "job": name,
        "payload": payload or [],
        "attempts": 0,
        "max_attempts": max_attempts,
        "created_at": int(time.time()),
    }


class RedisPod:
    def __init__(self, namespace, name, *arguments):
        self.namespace, self.name = namespace, name
        self.pool_url = f"redis://{name}:6379/0"
        container = {
            "name": "redis",
            "image": namespace.cluster.load(images.REDIS),
            "command": ["redis-server", "--dir", "/data", "--protected-mode", "no"],
            "args": ["--appendonly", "yes", "--save", "", *arguments],
            "securityContext": RESTRICTED,
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }
        metadata = {"name": name, "labels": {"app": name}}
        pod = {"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}]}
        service = {"selector": {"app": name}, "ports": [{"port": 6379}]}
        namespace.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        )
        until(lambda: is_ready(self.pod()), "Redis's pod")
        self._forward = namespace.cluster.forward(namespace.name, f"pod/{name}", 6379)
        self.url = f"redis://127.0.0.1:{self._forward.port}/0"
        self.client = redis.Redis.from_url(
            self.url, decode_responses=True, socket_timeout=30, retry=Retry(NoBackoff(), 0)
        )
        until(self.answers, "Redis to answer")
        self.wait_for_service()

    def close(self):
        self.client.close()
        self._forward.close()

    def pod(self):
        return self.namespace.get("pods", self.name)

    def answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def wait_for_service(self):
        until(self._service_answers, "Redis's Service")

    def _service_answers(self):
        host = f"{self.name}.{self.namespace.name}.svc"
        probe = ("exec", self.name, "--", "timeout", "2", "redis-cli", "-h", host, "ping")
        return self.namespace.kubectl(*probe, check=False)

    def push(self, queue, name="work", payload=None, *, count=1, delay=0, max_attempts=3):
        """Add jobs with one bare LPUSH, or ZADD if delayed, and return their ids."""
        jobs = [php_job(queue, name, payload, max_attempts) for _ in range(count)]
        if delay:
            due = dict.fromkeys(map(json.dumps, jobs), time.time() + delay)
            self.client.zadd(f"queue:{queue}:delayed", due)
        else:
            self.client.lpush(f"queue:{queue}:pending", *map(json.dumps, jobs))
        return [job["id"] for job in jobs]

    def runs(self, event="finish"):
        """What the handlers of e2e/images/jobs.py recorded, for "start" or "finish"."""
        entries = map(json.loads, dict.fromkeys(self.client.lrange("e2e:runs", 0, -1)))
        return [entry for entry in entries if entry["event"] == event]

    def release(self):
        """Let every `hold` job finish."""
        self.client.set("e2e:release", 1)

    def restart(self):
        """Shut Redis down, and wait until Kubernetes has started it again on the same data."""

        def restarts():
            return self.pod()["status"]["containerStatuses"][0]["restartCount"]

        before = restarts()
        with contextlib.suppress(redis.ConnectionError):
            self.client.shutdown()
        # Kubernetes waits longer each time, for up to five minutes.
        until(lambda: restarts() > before and self.answers(), "Redis to come back", timeout=360)

    def cut(self):
        """Until `mend`, the cluster cannot connect to Redis. The test still can."""
        self.namespace.kubectl("set", "selector", f"service/{self.name}", "app=nothing")
        until(lambda: not self._service_answers(), "the Service to refuse")
        for connection in self.client.client_list():
            if not connection["addr"].startswith(("127.0.0.1:", "[::1]:")):
                self.client.client_kill_filter(_id=connection["id"])

    def mend(self):
        self.namespace.kubectl("set", "selector", f"service/{self.name}", f"app={self.name}")

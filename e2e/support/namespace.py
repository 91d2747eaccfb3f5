"""A fresh namespace that enforces the `restricted` Pod Security Standard, and the pools in it."""

import functools
import uuid

from e2e.support import images
from e2e.support.cluster import until
from e2e.support.redis_pod import RedisPod
from e2e.support.shell import run


class Namespace:
    def __init__(self, cluster, name=None):
        self.cluster = cluster
        self.name = name or f"e2e-{uuid.uuid4().hex[:8]}"
        self._servers = []
        cluster.create_namespace(self.name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for server in self._servers:
            server.close()
        # Workers would otherwise drain for minutes, on CPU that the next test needs.
        everything = "queueworkerpools,deployments,replicasets,pods"
        self.kubectl("delete", everything, "--all", "--now", "--wait=false", check=False)
        self.cluster.kubectl("delete", "namespace", self.name, "--wait=false")

    @functools.cached_property
    def redis(self):
        """The Redis at redis://redis:6379/0, started at first use."""
        return self.add_redis("redis")

    def add_redis(self, name, *arguments):
        self._servers.append(RedisPod(self, name, *arguments))
        return self._servers[-1]

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(f"--namespace={self.name}", *arguments, **options)

    def kubeconfig(self, folder):
        """Write a kubeconfig whose default namespace is this one, and return its path."""
        file = folder / "kubeconfig"
        file.touch(0o600)
        file.write_text(self.kubectl("config", "view", "--flatten", "--minify"))
        choice = "config", "set-context", "--current", f"--namespace={self.name}"
        run("kubectl", f"--kubeconfig={file}", *choice)
        return str(file)

    def apply(self, *objects):
        return self.cluster.apply(*objects, namespace=self.name)

    def get(self, plural, name):
        return self.cluster.get(plural, name, self.name)

    def list(self, plural, selector=None):
        return self.cluster.list(plural, self.name, selector)

    def secret(self, name, data):
        metadata = {"name": name}
        self.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})

    def image(self, version="v1"):
        """The tag of the tests' worker image, loaded. Its runs carry the version."""
        return self.cluster.load(images.jobs(version))

    def released_image(self, release):
        """The same handlers on a release's worker."""
        return self.cluster.load(images.jobs(str(release), images.released(images.WORKER, release)))

    def pool_manifest(self, name, **spec):
        """A pool on the queue of its own name, quick to shrink. `spec` replaces whole fields."""
        spec["scaling"] = {"maxReplicas": 3, "scaleDownDelaySeconds": 2} | spec.get("scaling", {})
        spec.setdefault("queues", [name])
        if "image" not in spec:
            spec["image"] = self.image()
        if "redis" not in spec:
            spec["redis"] = {"url": self.redis.pool_url}
        kind = {"apiVersion": "qwp.dev/v1alpha1", "kind": "QueueWorkerPool"}
        return kind | {"metadata": {"name": name}, "spec": spec}

    def apply_pool(self, name, **spec):
        self.apply(self.pool_manifest(name, **spec))

    def status(self, pool):
        return self.get("queueworkerpools", pool).get("status", {})

    def condition(self, pool, kind):
        """The condition, or {} while there is none."""
        conditions = self.status(pool).get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def replicas(self, pool):
        """What the pool's Deployment asks for, or None while there is no Deployment."""
        deployment = self.get("deployments", pool)
        return deployment and deployment["spec"]["replicas"]

    def pods(self, pool):
        """The pool's pods, those that are terminating included."""
        return self.list("pods", f"qwp.dev/pool={pool}")

    def events(self, name):
        return [event for event in self.list("events") if event["involvedObject"]["name"] == name]

    def wait_idle(self, pool):
        """Until the pool is Ready and has no pods."""
        until(
            lambda: (
                self.condition(pool, "Ready").get("status") == "True"
                and self.replicas(pool) == 0
                and not self.pods(pool)
            ),
            f"{pool} to be Ready at zero",
        )

    def diagnostics(self):
        commands = [
            ("get", "deployments,pods", "--output=wide"),
            ("get", "queueworkerpools", '--output=jsonpath={range .items[*]}{.status}{"\\n"}{end}'),
            ("get", "events", "--sort-by=.lastTimestamp", "--field-selector=reason!=Pulled"),
            ("logs", "--selector=qwp.dev/pool", "--prefix", "--tail=20", "--ignore-errors"),
        ]
        return "\n".join(self.kubectl(*command, check=False)[-6000:] for command in commands)

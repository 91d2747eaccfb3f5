"""The operator, as the chart installs it."""

import json

from e2e.support import images
from e2e.support.cluster import is_ready, until
from e2e.support.shell import ROOT

CHART = ROOT / "charts/queueworkerpool"


class Operator:
    name = "queueworkerpool"  # of the release, the Deployment, the service account and the Lease
    namespace = "qwp-system"
    selector = "app.kubernetes.io/component=operator"

    def __init__(self, cluster):
        self.cluster = cluster

    def install(self, values=None, chart=CHART, image=images.OPERATOR):
        """Install or upgrade, with these values in place of any earlier ones. Returns the notes."""
        self.cluster.load(image)
        self.cluster.create_namespace(self.namespace)
        # The tag never changes, so the id is what rolls the pods after a rebuild.
        ours = {"podAnnotations": {"qwp.dev/image-id": images.build(image)}}
        if image != images.OPERATOR:  # which is the chart's default
            ours["image"] = image.values
        # Helm 4 will not otherwise take back `replicas` from a test's `kubectl scale`.
        is_helm3 = self.cluster.helm("version", "--short").startswith("v3")
        force = [] if is_helm3 else ["--force-conflicts"]
        notes = self.cluster.helm(
            *("upgrade", "--install", self.name, chart, f"--namespace={self.namespace}"),
            *("--reset-values", "--values=-", *force),
            input=json.dumps(ours | (values or {})),
        )
        self.cluster.kubectl("wait", "--for=condition=Established", "crd/queueworkerpools.qwp.dev")
        self.wait()
        return notes

    def install_release(self, release):
        """A release, from its own chart, in place of whatever is installed."""
        self.uninstall()
        # A leader that loses its rights cannot give up its Lease, and the next would wait it out.
        self.kubectl("delete", f"lease/{self.name}", "--ignore-not-found")
        chart = release.root / CHART.relative_to(ROOT)
        self.install(chart=chart, image=images.released(images.OPERATOR, release))

    def uninstall(self):
        namespace = f"--namespace={self.namespace}"
        self.cluster.helm("uninstall", self.name, namespace, "--ignore-not-found")
        until(lambda: not self.pods(), "the operator's pods to go")

    def scale(self, replicas):
        self.kubectl("scale", f"deployment/{self.name}", f"--replicas={replicas}")
        self.wait()

    def wait(self):
        """Until the Deployment's pods, and no others, are Ready and one of them leads."""

        def settled():
            deployment = self.cluster.get("deployments", self.name, self.namespace)
            wanted, status, pods = deployment["spec"]["replicas"], deployment["status"], self.pods()
            return (
                status.get("observedGeneration") == deployment["metadata"]["generation"]
                and status.get("updatedReplicas", 0) == wanted == len(pods)
                and all(map(is_ready, pods))
                and (wanted == 0 or self.leader())
            )

        try:
            until(settled, "the operator to be ready")
        except AssertionError as error:
            error.add_note(self.kubectl("get", "pods") + self.logs())
            raise

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def pods(self):
        return self.cluster.list("pods", self.namespace, self.selector)

    def leader(self):
        """The pod that the Lease names, or None."""
        lease = self.cluster.get("leases", self.name, self.namespace) or {"spec": {}}
        holder = lease["spec"].get("holderIdentity") or ""
        return next((pod for pod in self.pods() if pod["metadata"]["name"] in holder), None)

    def kill_leader(self):
        """SIGKILL, so that the Lease is not handed over. Returns the pod."""
        pod = until(self.leader, "a leader")
        self.cluster.kill(pod)
        return pod

    def metrics(self):
        """The text of the leader's /metrics."""
        name = until(self.leader, "a leader")["metadata"]["name"]
        path = f"api/v1/namespaces/{self.namespace}/pods/{name}:9464/proxy/metrics"
        return self.cluster.request(path).text

    def logs(self, lines=60):
        selector = f"--selector={self.selector}"
        return self.kubectl("logs", selector, "--prefix", f"--tail={lines}", check=False)

"""A running cluster, reached through its own kubeconfig and never through the user's."""

import json
import subprocess
import threading

import kubernetes
import requests

from e2e.support import images
from e2e.support.shell import environment, run, step
from tests.support.wait import free_port, wait_until

API_GROUPS = {
    "customresourcedefinitions": "apis/apiextensions.k8s.io/v1",
    "deployments": "apis/apps/v1",
    "endpointslices": "apis/discovery.k8s.io/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "queueworkerpools": "apis/qwp.dev/v1alpha1",
    "replicasets": "apis/apps/v1",
}
TOOLS_NAMESPACE = "qwp-e2e-tools"
# A container's securityContext that meets the `restricted` Pod Security Standard.
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def until(condition, what=None, timeout=90):
    """`wait_until` at a pace that leaves a small cluster its CPU."""
    return wait_until(condition, timeout, what, interval=0.2)


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def api_path(plural, name, namespace):
    scope = f"namespaces/{namespace}/" if namespace else ""
    return f"{API_GROUPS.get(plural, 'api/v1')}/{scope}{plural}/{name}".rstrip("/")


class Cluster:
    def __init__(self, provider):
        self.provider = provider
        self.kubeconfig = provider.kubeconfig
        config = kubernetes.client.Configuration()
        kubernetes.config.load_kube_config(str(self.kubeconfig), client_configuration=config)
        self._host, self._session = config.host, requests.Session()
        self._session.trust_env = False
        self._session.verify = config.ssl_ca_cert or config.verify_ssl
        self._session.cert = config.cert_file and (config.cert_file, config.key_file)
        for credential in config.auth_settings().values():
            self._session.headers[credential["key"]] = credential["value"]

    def kubectl(self, *arguments, **options):
        return run("kubectl", f"--kubeconfig={self.kubeconfig}", *arguments, **options)

    def helm(self, *arguments, **options):
        return run("helm", f"--kubeconfig={self.kubeconfig}", *arguments, **options)

    def apply(self, *objects, namespace="default"):
        items = "\n".join(map(json.dumps, objects))
        return self.kubectl("apply", f"--namespace={namespace}", "--filename=-", input=items)

    def request(self, path, **parameters):
        """GET a path of the API server. Far cheaper than kubectl, so fit for polling."""
        return self._session.get(f"{self._host}/{path}", params=parameters, timeout=30)

    def follow_log(self, pod, namespace):
        """A response that streams the log until the container ends."""
        url = f"{self._host}/{api_path('pods', pod, namespace)}/log"
        return self._session.get(url, params={"follow": "true"}, stream=True)

    def get(self, plural, name, namespace=None, **parameters):
        """The object as a dict, or None."""
        response = self.request(api_path(plural, name, namespace), **parameters)
        if response.status_code == 404:
            return None
        response.raise_for_status()
        return response.json()

    def patch(self, plural, name, namespace, changes):
        url = f"{self._host}/{api_path(plural, name, namespace)}"
        headers = {"Content-Type": "application/merge-patch+json"}
        self._session.patch(url, json=changes, headers=headers, timeout=30).raise_for_status()

    def list(self, plural, namespace=None, selector=None):
        return (self.get(plural, "", namespace, labelSelector=selector) or {"items": []})["items"]

    def create_namespace(self, name, security="restricted"):
        labels = {"pod-security.kubernetes.io/enforce": security}
        metadata = {"name": name, "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda: self.get("serviceaccounts", "default", name), "the default service account")

    def load(self, image):
        """Build and load the image, where either is needed, and return its tag."""
        built, key = images.build(image), image.tag.removeprefix("localhost/").replace(":", ".")
        annotations = self.get("namespaces", "default")["metadata"].get("annotations", {})
        if annotations.get(f"images.qwp.dev/{key}") != built:
            with step(f"Loading {image.tag}"):
                self.provider.load(image)
            note = f"images.qwp.dev/{key}={built}"
            self.kubectl("annotate", "--overwrite", "namespace/default", note)
        return image.tag

    def forward(self, namespace, target, port):
        return PortForward(self.kubeconfig, namespace, target, port)

    def kill(self, pod):
        """SIGKILL the pod's first container, as the kernel would. Kubernetes starts it again."""
        node, meta = pod["spec"]["nodeName"], pod["metadata"]

        def running():
            status = self.get("pods", meta["name"], meta["namespace"])["status"]
            first = status.get("containerStatuses", [{"state": {}}])[0]
            return "running" in first["state"] and first["containerID"].rpartition("/")[2]

        container = until(running, "the pod's status to name its container")
        script = 'kill -KILL $(grep -ls "$0" /proc/[0-9]*/cgroup | cut -d/ -f3) || true'
        debugger = self.debug_pod(node)
        self.kubectl("exec", "-n", TOOLS_NAMESPACE, debugger, "--", "sh", "-c", script, container)

    def debug_pod(self, node):
        """A pod that sees the node's processes, since PID 1 cannot be killed from inside."""
        name = f"debug-{node}"
        if not self.get("pods", name, TOOLS_NAMESPACE):
            self.create_namespace(TOOLS_NAMESPACE, "privileged")
            container = {
                "name": "debug",
                "image": self.load(images.REDIS),
                "command": ["sleep", "infinity"],
                "securityContext": {"runAsUser": 0},
            }
            spec = {"nodeName": node, "hostPID": True, "containers": [container]}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
            self.apply(pod, namespace=TOOLS_NAMESPACE)
        until(lambda: is_ready(self.get("pods", name, TOOLS_NAMESPACE)), "the node's debug pod")
        return name


class PortForward:
    """A loopback `.port` that leads to a pod, and does so again after the pod restarts."""

    def __init__(self, kubeconfig, namespace, target, port):
        self.port = free_port()
        self._command = [
            *("kubectl", f"--kubeconfig={kubeconfig}", f"--namespace={namespace}"),
            *("port-forward", "--address=127.0.0.1", target, f"{self.port}:{port}"),
        ]
        self._closed, self._listening = threading.Event(), threading.Event()
        self._process = self._start()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()
        if not self._listening.wait(60):
            self.close()
            raise TimeoutError(f"cannot forward a port to {target}")

    def _start(self):
        return subprocess.Popen(
            self._command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def _keep(self):
        while True:
            with self._process:
                for _ in self._process.stdout:
                    self._listening.set()
            if self._closed.wait(0.2):
                return
            self._process = self._start()

    def close(self):
        self._closed.set()
        while self._keeper.is_alive():
            self._process.kill()
            self._keeper.join(0.1)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

"""Copies the pods' logs to files as they are written, since the pods will be gone at the audit."""

import contextlib
import threading

import requests


@contextlib.contextmanager
def saving_logs(cluster, namespaces, folder):
    done, followed = threading.Event(), set()

    def follow(meta, restarts):
        with (
            contextlib.suppress(requests.RequestException),
            cluster.follow_log(meta["name"], meta["namespace"]) as log,
            (folder / f"{meta['name']}.{restarts}.log").open("wb", buffering=0) as file,
        ):
            for part in log.iter_content(None):
                if done.is_set():
                    return
                file.write(part)

    def follow_new_containers():
        for pod in (pod for namespace in namespaces for pod in cluster.list("pods", namespace)):
            for status in pod["status"].get("containerStatuses", []):
                if "running" in status["state"] and status["containerID"] not in followed:
                    followed.add(status["containerID"])
                    arguments = pod["metadata"], status["restartCount"]
                    threading.Thread(target=follow, args=arguments, daemon=True).start()

    def watch():
        while not done.wait(2):
            with contextlib.suppress(requests.RequestException):
                follow_new_containers()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()

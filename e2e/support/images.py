"""The images that the demo and the tests run: built by Docker if it answers, else by buildah."""

import functools
import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from e2e.support.shell import ROOT, run, step
from tests.support.tools import CACHE

STAND_IN = "localhost/qwp-base:bookworm"
PACKAGE_FILES = ("pyproject.toml", "README.md", "requirements/build.txt", "worker")


@dataclass(frozen=True)
class Image:
    tag: str
    dockerfile: str
    sources: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    parent: "Image | None" = None  # passed as WORKER_IMAGE
    root: Path = ROOT  # where the Dockerfile and the sources are

    @property
    def values(self):
        """The image as the chart's values name it."""
        return dict(zip(("repository", "tag"), self.tag.split(":"), strict=True))


WORKER = Image(
    "localhost/qwp-worker:dev", "Dockerfile.worker", (*PACKAGE_FILES, "requirements/worker.txt")
)
OPERATOR = Image(
    "localhost/qwp-operator:dev",
    "Dockerfile.operator",
    (*PACKAGE_FILES, "operator", "requirements/operator.txt"),
)
SHOP = Image(
    "localhost/shop-worker:dev", "examples/shop/Dockerfile", ("examples/shop",), parent=WORKER
)
DJANGO = Image(
    "localhost/django-example:dev",
    "examples/django/Dockerfile",
    ("examples/django",),
    parent=WORKER,
)


def jobs(version, worker=WORKER):
    """The worker with the handlers of e2e/images/."""
    return Image(
        f"localhost/qwp-e2e:{version}",
        "e2e/images/Dockerfile.jobs",
        ("e2e/images/jobs.py", "e2e/images/soak_jobs.py"),
        (f"VERSION={version}",),
        worker,
    )


def released(image, release):
    """WORKER or OPERATOR, from that release's own Dockerfile and sources.

    The builder's cache goes by content, so where the requirements are the same as today's, their
    layers are neither built nor loaded again.
    """
    tag = f"{image.values['repository']}:{release}"
    return replace(image, tag=tag, sources=(), root=release.root)  # its sources never change


def debian(*packages):
    """Named after the first of its packages."""
    argument = f"PACKAGES={' '.join(packages)}"
    return Image(
        f"localhost/qwp-{packages[0]}:dev", "e2e/images/Dockerfile.debian", (), (argument,)
    )


REDIS = debian("redis-server")
MARIADB = debian("mariadb-server-core", "mariadb-client-core")  # without Perl and Galera


@functools.cache
def docker_answers():
    return bool(shutil.which("docker") and run("docker", "info", check=False))


def identify(tag):
    """The id of the image with this tag, or an empty string."""
    if docker_answers():
        return run("docker", "image", "inspect", "--format={{.Id}}", tag, check=False).strip()
    return run("buildah", "images", "--quiet", "--no-trunc", tag, check=False).strip()


@functools.cache
def build(image):
    """Build the image unless it was last built from the same inputs, and return its id."""
    if image.parent:
        foundation, arguments = build(image.parent), [f"WORKER_IMAGE={image.parent.tag}"]
    elif base := os.environ.get("BASE_IMAGE") or stand_in():
        foundation, arguments = identify(base), [f"BASE_IMAGE={base}"]
    else:
        foundation, arguments = "", []
    arguments += image.arguments
    inputs = fingerprint(image, foundation, *arguments)
    stamp = CACHE / "images" / image.tag.replace("/", "_")
    current = identify(image.tag)
    if stamp.exists() and stamp.read_text() == f"{inputs} {current}":
        return current
    with step(f"Building {image.tag}"):
        run(
            *builder(),
            *(f"--build-arg={argument}" for argument in arguments),
            f"--file={image.root / image.dockerfile}",
            f"--tag={image.tag}",
            (image.root / image.dockerfile).parent,
        )
    current = identify(image.tag)
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.write_text(f"{inputs} {current}")
    return current


def builder():
    if docker_answers():
        return ["docker", "build"]
    return [
        *("buildah", "build", "--layers", "--isolation=chroot", "--pull-never", "--format=docker"),
        # pip trusts what this machine trusts, which matters behind a proxy. No layer keeps this.
        "--volume=/etc/ssl/certs:/etc/ssl/certs:ro",
    ]


def fingerprint(image, *texts):
    digest = hashlib.sha256(repr(texts).encode())
    for path in (image.dockerfile, *image.sources):
        for file in sorted([image.root / path, *(image.root / path).rglob("*")]):
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(bytes(file.relative_to(image.root)) + file.read_bytes())
    return digest.hexdigest()


def stand_in():
    """Without Docker no registry is assumed, and Debian's Python replaces the official image."""
    if docker_answers():
        return None
    if not identify(STAND_IN):
        with step("Building a base image from Debian"), tempfile.TemporaryDirectory() as folder:
            run(
                *("mmdebstrap", "--variant=apt", "--include=python3-venv,ca-certificates"),
                "--dpkgopt=path-exclude=/usr/share/doc/*",
                "--dpkgopt=path-exclude=/usr/share/locale/*",
                "--dpkgopt=path-exclude=/usr/share/man/*",
                *("bookworm", f"{folder}/base.tar"),
            )
            Path(folder, "Dockerfile").write_text(
                "FROM scratch\n"
                "ADD base.tar /\n"
                "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8"
                " PIP_CERT=/etc/ssl/certs/ca-certificates.crt\n"
            )
            run("buildah", "build", "--format=docker", f"--tag={STAND_IN}", folder)
    return STAND_IN


def save(image, archive):
    """Write the built image as an archive that `docker load` and `kind load` read."""
    archive.unlink(missing_ok=True)
    if docker_answers():
        run("docker", "save", f"--output={archive}", image.tag)
    else:
        run("buildah", "push", image.tag, f"docker-archive:{archive}:{image.tag}")

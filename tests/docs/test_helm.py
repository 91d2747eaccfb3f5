"""The manual's helm commands and values, through `helm template`."""

import re

import pytest
import yaml

from tests.support.manual import PAGES, ROOT, Terminal, block, blocks, commands


def render(command):
    objects = filter(None, yaml.load_all(Terminal(ROOT).run(command), yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def container(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("helm", ["helm", "helm3"])
def test_the_install_page_runs_the_images_that_it_builds(helm):
    builds = block("docs/install.md", "sh", "docker build")
    built = dict(re.findall(r"-f (\S+) -t (\S+)", builds))
    assert all((ROOT / dockerfile).is_file() for dockerfile in built)
    (install,) = commands(block("docs/install.md", "sh", "helm install"))
    secret, upgrade, forward = commands(block("docs/install.md", "sh", "helm upgrade"))
    install = install.replace("helm install", f"{helm} template")

    objects = render(install + upgrade.partition("--reuse-values")[2])

    operator = container(objects["Deployment", "queueworkerpool"])
    assert operator["image"] == built["Dockerfile.operator"]
    service, port = re.search(r"service/(\S+) (\d+)", forward).groups()
    assert objects["Service", service]["spec"]["ports"][0]["port"] == int(port)
    dashboard = container(objects["Deployment", service])
    assert dashboard["image"] == built["Dockerfile.worker"]
    password = next(each for each in dashboard["env"] if "DASHBOARD_PASSWORD" in each["name"])
    created = re.search(r"generic (?P<name>\S+) .* --from-literal (?P<key>\w+)=", secret)
    assert password["valueFrom"]["secretKeyRef"] == created.groupdict()


def test_the_upgrade_page_changes_the_operators_tag_and_keeps_its_repository(tmp_path):
    saved = tmp_path / "values.yaml"
    saved.write_text("image: {repository: example.com/qwp-operator, tag: 0.1.0}")
    _get_values, upgrade = commands(block("docs/upgrading.md", "sh", "helm upgrade"))

    objects = render(upgrade.replace("upgrade", "template").replace("values.yaml", str(saved)))

    operator = container(objects["Deployment", "queueworkerpool"])
    assert operator["image"] == "example.com/qwp-operator:0.1.0-2"


@pytest.mark.parametrize(
    "values", [values for page in PAGES for values in blocks(page, "yaml", "monitoring:")], ids=len
)
def test_the_chart_takes_the_values_that_a_page_shows(values, tmp_path):
    (tmp_path / "values.yaml").write_text(values)
    objects = render(f"helm template qwp charts/queueworkerpool -f {tmp_path}/values.yaml")
    assert "PrometheusRule" in {kind for kind, _ in objects}

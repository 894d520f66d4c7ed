"""What can be checked of the containers with no Docker engine."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COMPOSE = ROOT / "docker" / "compose.yaml"


def steps(target):
    """The instructions that make a stage, after those of the stages that it starts from."""
    text = (ROOT / "docker" / "Dockerfile").read_text()
    stage = re.search(rf"^FROM (\S+) AS {target}\n(.*?)(?=^FROM|\Z)", text, re.M | re.S)
    own = re.findall(r"^([A-Z]+) (.*)", stage[2], re.M)
    return own if stage[1] == "${BASE}" else steps(stage[1]) + own


@pytest.fixture
def services():
    return pytest.importorskip("yaml").safe_load(COMPOSE.read_text())["services"]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_image_does_not_run_as_root(target):
    assert dict(steps(target))["USER"] == "1000:1000"


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_image_is_installed_from_the_lock_and_from_all_that_the_wheel_needs(target):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", "uv.lock", project["project"]["readme"]}
    needed |= {*wheel["packages"], *wheel["force-include"]}
    build = steps(f"build-{target}")
    copied = {name for word, rest in build if word == "COPY" for name in rest.split()[:-1]}
    admitted = set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert copied == admitted == needed

    installs = [rest for _, rest in build if rest.startswith("uv sync")]
    assert len(installs) == 2
    assert all("--locked" in command for command in installs)
    extras = set(re.findall(r"(?:--extra |CUDA=)(\w+)", " ".join(rest for _, rest in build)))
    assert extras <= project["project"]["optional-dependencies"].keys()
    assert ("cuda13" in extras) == (target == "cuda")


def test_no_port_is_published(services):
    assert not any({"ports", "network_mode"} & service.keys() for service in services.values())


def test_dask_takes_the_services_commands(services):
    pytest.importorskip("distributed")
    from distributed.cli import dask_scheduler, dask_worker

    commands = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    for name in ("scheduler", "worker", "cuda-worker"):
        words = services[name]["entrypoint"] + services[name]["command"]
        _, kind, *arguments = (re.sub(r"\$\{\w+:-(.*)\}", r"\1", word) for word in words)
        parsed = commands[kind].make_context(kind, arguments).params
        assert parsed["dashboard"] is False
        assert not parsed["preload_argv"], "Dask does not know these options"


def test_compose_gives_the_workers_the_clients_paths(tmp_path, monkeypatch):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"]).returncode:
        pytest.skip("Docker Compose is not installed")
    monkeypatch.setenv("GPUCOMP_DATA", str(tmp_path))
    command = [*compose, "-f", COMPOSE, "--profile", "*", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command))["services"]
    for name in ("worker", "cuda-worker", "gpucomp"):
        (mount,) = services[name]["volumes"]
        assert mount["source"] == mount["target"] == str(tmp_path)
        assert mount.get("read_only", False) == (name != "gpucomp")
    assert {Path(service["build"]["context"]) for service in services.values()} == {ROOT}

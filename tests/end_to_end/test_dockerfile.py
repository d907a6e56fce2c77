"""Builds Dockerfile.example on a Debian base that holds the stand-in ROCm, and runs it."""

import json
import os
import subprocess

import pytest

from tests.rig import needs
from tests.rig.build import PROJECT

BASE = """
FROM scratch
ADD base.tar /
COPY wheels /wheels
COPY node/opt/rocm /opt/rocm
COPY node/sim /sim
ENV PATH=/usr/local/bin:/usr/bin:/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels SIM_NODE=/sim
"""
# buildah's chroot isolation passes on the /dev that it sees, so it is shown one with a dxg.
PRIVATE_HOST = """
ip link set lo up
mkdir -p "$0" && mount -t tmpfs dev "$0" && mkdir -m 1777 "$0/shm"
for name in null zero urandom dxg; do
    touch "$0/$name" && mount --bind "/dev/$(echo $name | sed s/dxg/null/)" "$0/$name"
done
mount --rbind "$0" /dev
exec "$@"
"""
INJECTED = ("/opt/rocm-host", "/opt/rocm-wsl", "/usr/lib/wsl")
WORKLOAD = "rocready status --wait 30 --json && id -u && command -v python3 && exit 7"


@pytest.mark.timeout(900)
def test_the_example_builds_and_runs_as_a_user_without_rights(node, tmp_path):
    needs.installed((needs.IMAGE_BASE / "base.tar").exists(), "a base: run `make image-base`")
    needs.installed(os.geteuid() == 0, "root, for buildah")
    storage = ["--storage-driver=vfs", f"--root={tmp_path}/images", f"--runroot={tmp_path}/run"]
    # Its own network namespace as well: nothing here may need the network.
    command = [*needs.namespace("--mount", "--net"), "sh", "-ec", PRIVATE_HOST, tmp_path / "dev"]
    command += [needs.program("buildah"), *storage]
    needs.program("ip")

    def buildah(*arguments, code=0):
        env = os.environ | {"BUILDAH_ISOLATION": "chroot", "BUILDAH_FORMAT": "docker"}
        done = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    assert node.check()["code"] == 0  # leaves the stand-in compiler's build in the node
    subprocess.run(["cp", "-r", *needs.IMAGE_BASE.glob("[bw]*"), tmp_path], check=True)
    (tmp_path / "Dockerfile").write_text(BASE)
    (tmp_path / ".dockerignore").write_text("images\nrun\n")
    buildah("build", "--tag=base", tmp_path)
    example = ["--file", PROJECT / "Dockerfile.example", "--build-arg=BASE_IMAGE=localhost/base"]
    buildah("build", "--pull-never", "--tag=example", *example, PROJECT)

    config = json.loads(buildah("inspect", "--type=image", "example").stdout)["Docker"]["config"]
    assert config["Healthcheck"]["Test"] == ["CMD", "rocready", "status"]
    container = buildah("from", "--pull-never", "example").stdout.strip()
    injected = [f"--volume={node.root}{path}:{path}" for path in INJECTED]
    variables = {name: value.replace(str(node.root), "") for name, value in node.env.items()}
    variables |= {"PATH": "/opt/rocm-wsl/bin:/usr/local/bin:/usr/bin:/bin"}
    variables |= {"ROCREADY_START_TIMEOUT": "90"}
    run = ["run", "--user=1234:1234", *injected, *(f"--env={k}={v}" for k, v in variables.items())]

    done = buildah(*run, container, "--", *config["Entrypoint"], "sh", "-c", WORKLOAD, code=7)
    report, end = json.JSONDecoder().raw_decode(done.stdout)
    assert (report["ready"], report["platform"], report["rocm_version"]) == (True, "wsl", "7.2.0")
    assert done.stdout[end:].split() == ["1234", "/usr/bin/python3"]

    broken = ["--env=LD_LIBRARY_PATH=/app/lib", container, "--", "rocready", "check", "--json"]
    assert json.loads(buildah(*run, *broken, code=1).stdout)["cause"] == "library_path_erased"
    buildah("rm", "--all")
    buildah("rmi", "--all", "--force")

"""The agent on cgroups like the kubelet's and systemd's, with the manifests' capabilities."""

import gzip
import re
import urllib.request
import uuid
from pathlib import Path

import pytest
from support import ROOT, WORKLOADS
from support.live import PATIENCE, wait_for_cpu

from .control_plane import eventually, free_port
from .scripted import events, listing, pod, serve

pytestmark = [pytest.mark.guest_only, pytest.mark.live]

CONTAINER = "ab" * 32
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def spin_in(lab, cgroup, script):
    folder = Path("/sys/fs/cgroup", cgroup)
    folder.mkdir(parents=True, exist_ok=True)
    join = f'echo $$ >"{folder}/cgroup.procs"; exec "$@"'
    (Path("/run") / script).write_text((WORKLOADS / "spin.py").read_text())
    return lab.start("sh", "-c", join, "sh", *AS_NOBODY, "/usr/bin/python3", "-S", f"/run/{script}")


def capabilities_of(manifest):
    names = re.search(r"add: \[(.*)\]", (ROOT / "deploy" / manifest).read_text()).group(1)
    return ["setpriv", "--bounding-set=-all,+" + names.lower().replace(", ", ",+")]


@pytest.fixture
def paranoia():
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    before = setting.read_text()
    yield setting
    setting.write_text(before)


@pytest.mark.parametrize(
    "manifest, level, mode",
    [
        ("kubernetes/daemonset.yaml", "3", "opt-out"),
        ("overlays/without-sys-admin/kustomization.yaml", "2", "opt-in"),
    ],
)
def test_the_kernel_leaves_an_excluded_pod_alone(lab, paranoia, manifest, level, mode):
    paranoia.write_text(level)
    cart, vault, port = str(uuid.uuid4()), str(uuid.uuid4()), free_port()
    slices = f"kubepods.slice/kubepods-pod{cart.replace('-', '_')}.slice"

    def described(name, uid, wish):
        return pod(name, uid=uid, annotations={"pybpfprof/profile": wish})

    def get(path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE).read()

    def metric(name):
        return int(re.search(rf"^pybpfprof_kube_{name} (\d+)", get("/metrics").decode(), re.M)[1])

    def strings():
        return gzip.decompress(get("/debug/pprof/profile?seconds=2"))

    answers = [
        listing("1", described("cart-0", cart, "true"), described("vault-0", vault, "false"))
    ]
    with serve(answers) as (flags, _):
        flags += [f"--pod-annotation={mode}", f"--listen=127.0.0.1:{port}", "--interval=1s"]
        agent = lab.profiler("agent", *flags, under=capabilities_of(manifest), stats=False)
        agent.wait_until_sampling()
        pids = [
            spin_in(lab, f"{slices}/cri-containerd-{CONTAINER}.scope", "one.py").pid,
            spin_in(lab, f"kubepods/burstable/pod{vault}/{CONTAINER}", "two.py").pid,
            spin_in(lab, "system.slice/mailer.service", "three.py").pid,
        ]
        eventually(lambda: metric("cgroup_rules") == 1, "the rule")
        wanted = [b"cart-0", b"/run/one.py", CONTAINER.encode()]
        wanted += [b"mailer.service", b"/run/three.py"] if mode == "opt-out" else []
        eventually(lambda: all(map(strings().__contains__, wanted)), "stacks with labels")

        dropped = metric("excluded_samples_total")
        wait_for_cpu(pids, 0.5)
        profile = strings()
        assert metric("excluded_samples_total") == dropped, "the kernel let them through"
        assert b"two.py" not in profile and vault.encode() not in profile
        assert mode == "opt-out" or b"three.py" not in profile

        answers.append(events(("MODIFIED", described("vault-0", vault, "true"))))
        eventually(lambda: b"/run/two.py" in strings(), "the pod to be let in")
        agent.stop()

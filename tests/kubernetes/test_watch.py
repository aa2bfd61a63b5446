"""The pod watch against a real kube-apiserver, with the rights that our manifests grant."""

import json
import os
import secrets
import signal
import subprocess
from typing import NamedTuple

import pytest
from support import BUILD, ROOT
from support.live import PATIENCE, read_line

from .control_plane import ControlPlane, eventually

# No controller runs to make the default service accounts.
SERVER_FLAGS = ["--disable-admission-plugins=ServiceAccount"]
ACCOUNTS = "/api/v1/namespaces/pybpfprof/serviceaccounts"
ANNOTATION = "pybpfprof/profile"


class Pod(NamedTuple):
    name: str
    path: str
    uid: str
    container: str


NO_POD = Pod("", "", "none", "none")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("api")) as api:
        api.start(*SERVER_FLAGS)
        api.kubectl("apply", "-k", ROOT / "deploy/kubernetes")
        for name in ("shop", "bank"):
            api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        yield api


class Labeller:
    """labeller.c, on a node of its own."""

    def __init__(self, api, folder):
        self.api, self.node = api, f"node-{secrets.token_hex(4)}"
        self.token, self.logs, self.stderr = folder / "token", folder / "logs", folder / "stderr"
        self.logs.mkdir()
        self.process = None
        self.issue_token("pybpfprof")

    def issue_token(self, account):
        self.token.write_text(
            self.api.call("POST", f"{ACCOUNTS}/{account}/token", {})["status"]["token"]
        )

    def start(self, *flags, environment=None):
        command = [
            BUILD / "tests/kubernetes/labeller",
            *([] if environment else [f"--kube-api={self.api.url}"]),
            f"--node={self.node}",
            f"--kube-token-file={self.token}",
            f"--kube-ca-file={self.api.certificate}",
            f"--kube-log-dir={self.logs}",
            *flags,
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with open(self.stderr, "w") as stderr:
            self.process = subprocess.Popen(command, stderr=stderr, env=environment, **pipes)

    def finish(self):
        """The exit status also tells of the sanitizers' findings."""
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.stderr.read_text()

    def ask(self, pod=NO_POD):
        self.process.stdin.write(f"{pod.uid} {pod.container}\n".encode())
        return json.loads(read_line(self.process))

    def labels(self, pod):
        return self.ask(pod)["labels"]

    def wait_for_names(self, pod):
        eventually(lambda: "container" in (self.labels(pod) or {}), f"names for {pod.name}")
        return self.labels(pod)

    def wait_for(self, counter, value):
        eventually(lambda: self.ask()[f"kube_{counter}"] >= value, f"{counter} to be {value}")

    def wait_for_log(self, text):
        eventually(lambda: text in self.stderr.read_text(), f"'{text}' in the log")

    def catch_up(self):
        """Events come in order, so all earlier ones are in once this pod is."""
        self.wait_for("watch_up", 1)
        self.wait_for_names(self.pod(labels={"tier": "web"}, annotations={ANNOTATION: "true"}))

    def pod(self, namespace="shop", node=None, **metadata):
        pods = f"/api/v1/namespaces/{namespace}/pods"
        spec = {"nodeName": node or self.node, "containers": [{"name": "app", "image": "app"}]}
        body = {"metadata": {"generateName": "pod-", **metadata}, "spec": spec}
        made = self.api.call("POST", pods, body)["metadata"]
        return self.restart(Pod(made["name"], f"{pods}/{made['name']}", made["uid"], ""))

    def restart(self, pod):
        pod = pod._replace(container=secrets.token_hex(32))
        status = {"name": "app", "containerID": f"containerd://{pod.container}"}
        self.api.call("PATCH", f"{pod.path}/status", {"status": {"containerStatuses": [status]}})
        return pod

    def log_file(self, pod, namespace="shop"):
        path = self.logs / f"{pod.name}_{namespace}_app-{pod.container}.log"
        path.touch()
        return path


@pytest.fixture
def agent(api, tmp_path):
    labeller = Labeller(api, tmp_path)
    yield labeller
    labeller.finish()


def test_listed_and_watched_pods_get_their_labels(api, agent):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart-5d8f7", "uid": "1"}
    metadata = {
        "labels": {"pod-template-hash": "5d8f7", "example.com/team": "red", "other": "x"},
        "annotations": {"note": '"}]{\\\0' + "x" * 200000},
        "ownerReferences": [{**owner, "controller": True}],
    }
    listed, elsewhere = agent.pod(**metadata), agent.pod(node="another")
    variables = {"KUBERNETES_SERVICE_HOST": api.address, "KUBERNETES_SERVICE_PORT": str(api.port)}
    agent.start("--pod-labels=example.com/team,absent", environment=variables)
    agent.wait_for("watch_up", 1)
    for pod in listed, agent.pod(**metadata):
        assert agent.wait_for_names(pod) == {
            "node": agent.node,
            "namespace": "shop",
            "pod": pod.name,
            "pod_uid": pod.uid,
            "container": "app",
            "container_id": pod.container,
            "workload": "cart",
            "workload_kind": "Deployment",
            "service_name": "cart",
            "label_example_com_team": "red",
        }
    assert "pod" not in agent.labels(elsewhere)
    counters = agent.ask()
    assert (counters["kube_lists_total"], counters["kube_pods"]) == (1, 2)
    assert counters["kube_api_errors_total"] == counters["kube_pods_lost_total"] == 0


def test_ended_pods_and_containers_keep_their_names(api, agent):
    agent.start()
    first = agent.pod()
    agent.wait_for_names(first)
    second = agent.restart(first)
    api.call("DELETE", f"{first.path}?gracePeriodSeconds=0")
    agent.catch_up()
    for pod in first, second:
        assert {"pod": first.name, "container": "app"}.items() <= agent.labels(pod).items()


@pytest.mark.parametrize(
    "flag, selected",
    [
        ("--namespaces=shop,other", {"plain", "in", "out", "web"}),
        ("--exclude-namespaces=bank", {"plain", "in", "out", "web"}),
        ("--pod-selector=tier in (web, api)", {"web"}),
        ("--pod-annotation=opt-out", {"plain", "in", "web", "bank"}),
        ("--pod-annotation=opt-in", {"in"}),
    ],
)
def test_selection(agent, flag, selected):
    agent.start(flag)
    pods = {
        "plain": agent.pod(),
        "in": agent.pod(annotations={ANNOTATION: "true"}),
        "out": agent.pod(annotations={ANNOTATION: "false"}),
        "web": agent.pod(labels={"tier": "web"}),
        "bank": agent.pod("bank"),
        "unknown": agent.pod(node="another"),
    }
    agent.catch_up()
    assert {name for name, pod in pods.items() if agent.labels(pod)} == selected
    assert agent.ask()["kube_excluded_samples_total"] == 5 - len(selected)


def test_a_running_pod_can_opt_out(api, agent):
    agent.start("--pod-annotation=opt-out")
    pod = agent.pod()
    agent.wait_for_names(pod)
    api.call("PATCH", pod.path, {"metadata": {"annotations": {ANNOTATION: "false"}}})
    eventually(lambda: agent.labels(pod) is None, "the pod to be dropped")


def test_log_names_stand_in_until_a_new_token_is_accepted(api, agent):
    api.call("POST", ACCOUNTS, {"metadata": {"name": "powerless"}})
    agent.issue_token("powerless")
    pod, excluded = agent.pod(), agent.pod("bank")
    agent.log_file(excluded, "bank")
    log = agent.log_file(pod)
    agent.start("--exclude-namespaces=bank")
    agent.wait_for_log("status 403")
    labels = agent.labels(pod)
    assert (labels["namespace"], labels["pod"], labels["container"]) == ("shop", pod.name, "app")
    assert "workload" not in labels and agent.labels(excluded) is None
    log.unlink()
    assert agent.labels(pod) == labels
    agent.issue_token("pybpfprof")
    eventually(lambda: "workload" in agent.labels(pod), "the watch")
    assert agent.token.read_text() not in agent.stderr.read_text()


def test_an_unverified_server_is_refused_and_no_pod_is_taken_on_trust(api, agent, tmp_path):
    other = ControlPlane(tmp_path)
    other.write_credentials()
    pod = agent.pod()
    agent.log_file(pod)
    agent.start("--pod-annotation=opt-out", f"--kube-ca-file={other.certificate}")
    agent.wait_for_log("certificate")
    answer = agent.ask(pod)
    assert answer["labels"] is None
    assert (answer["kube_undecided_samples_total"], answer["kube_lists_total"]) == (1, 0)


def test_a_restart_of_the_server_and_a_rotated_token(api, agent):
    agent.start()
    before = agent.pod()
    agent.wait_for_names(before)
    api.kill("kube-apiserver")
    agent.wait_for("api_errors_total", 1)
    assert agent.labels(before)["pod"] == before.name
    assert agent.ask()["kube_watch_up"] == 0
    # Held, so that its pauses do not grow for as long as the server takes to start.
    os.kill(agent.process.pid, signal.SIGSTOP)
    try:
        # Tokens for the old audience are void from here on.
        api.start_api_server(*SERVER_FLAGS, "--api-audiences=rotated")
        missed = agent.pod()
    finally:
        os.kill(agent.process.pid, signal.SIGCONT)
    agent.wait_for_log("status 401")
    agent.issue_token("pybpfprof")
    assert agent.wait_for_names(missed)["pod"] == missed.name
    agent.catch_up()


@pytest.mark.parametrize(
    "overlay", sorted((ROOT / "deploy/overlays").glob("*")), ids=os.path.basename
)
def test_the_server_accepts_each_overlay(api, overlay):
    assert "daemonset.apps/pybpfprof configured" in api.kubectl(
        "apply", "--dry-run=server", "--validate=strict", "-k", overlay
    )

"""A cluster of one node. Only the kubelet, containerd and the pods are in the guest.

The control plane would take minutes to start under emulation, so it runs on the host's loopback.
The guest can reach its port and nothing else.
"""

import contextlib
import json
import shlex
import subprocess
from pathlib import Path

from kernels import guest, images
from support.paths import GUEST_EXCHANGE

from ..control_plane import SERVICE_ADDRESS, ControlPlane, eventually, free_port, server_tool
from . import container_images

# The API server finds the kubelet by this name, at a port that QEMU forwards.
NODE = "localhost"
NODE_ADDRESS = "10.96.0.15"
PATIENCE = 900
RUNTIME_PACKAGES = ("containerd", "runc", "containernetworking-plugins")
CONTROLLERS = (
    "daemonset,deployment,replicaset,job,ttl-after-finished,garbagecollector,"
    "serviceaccount,root-ca-cert-publisher"
)
CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
cni.bin_dir = "{runtime}/usr/lib/cni"
"""
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.96.1.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "evictionHard": {"memory.available": "10Mi"},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "runtimeRequestTimeout": "10m",
}


class Cluster(ControlPlane):
    def __init__(self, folder):
        super().__init__(folder)
        self._exchange = folder / "guest"
        self.profiles = self._exchange / "profiles"
        self.profiles.mkdir(parents=True)

    def boot(self):
        archives = [container_images.pause(), container_images.python(), container_images.agent()]
        self.start(
            "--kubelet-preferred-address-types=Hostname",
            f"--kubelet-client-certificate={self.certificate}",
            f"--kubelet-client-key={self.key}",
        )
        self._start_guest(archives)
        alone = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self.spawn("kube-scheduler", server_tool("kube-scheduler"), *alone)
        self.spawn(
            "kube-controller-manager",
            server_tool("kube-controller-manager"),
            *alone,
            f"--controllers={CONTROLLERS}",
            f"--root-ca-file={self.certificate}",
        )
        self.wait_for(lambda: self.call("GET", "/api/v1/nodes")["items"], "the node")
        # The controller that would lift a new node's taint evicts pods from a slow node, too.
        self.call("PATCH", f"/api/v1/nodes/{NODE}", {"spec": {"taints": None}})

    def _write_kubelet_files(self, port):
        (self._exchange / "ca.crt").write_bytes(self.certificate.read_bytes())
        callers = {
            "x509": {"clientCAFile": f"{GUEST_EXCHANGE}/ca.crt"},
            "anonymous": {"enabled": False},
            "webhook": {"enabled": False},
        }
        settings = {**KUBELET, "port": port, "authentication": callers}
        (self._exchange / "kubelet.json").write_text(json.dumps(settings))
        self.write_kubeconfig(self._exchange / "kubeconfig", f"https://{SERVICE_ADDRESS}")
        command = [server_tool("kubelet"), "--config=kubelet.json", "--kubeconfig=kubeconfig"]
        command += [f"--hostname-override={NODE}", f"--node-ip={NODE_ADDRESS}"]
        (self._exchange / "kubelet.sh").write_text(f"exec {shlex.join(command)}\n")

    def _start_guest(self, archives):
        runtime, port = images.unpacked(images.NATIVE.name, *RUNTIME_PACKAGES), free_port()
        settings = CONTAINERD.format(pause=container_images.PAUSE, runtime=runtime)
        (self._exchange / "containerd.toml").write_text(settings)
        (self._exchange / "pods.conf").write_text(json.dumps(NETWORK))
        self._write_kubelet_files(port)
        busybox = images.kernel("6.1", images.NATIVE) / "bin/busybox"
        relay = shlex.join([str(busybox), "nc", self.address, str(self.port)])
        nic = [
            "user,model=virtio-net-pci,restrict=on,ipv6=off,net=10.96.0.0/16,host=10.96.0.2",
            # With no kube-proxy, QEMU stands at the address of the API server's service.
            f"guestfwd=tcp:{SERVICE_ADDRESS}:443-cmd:{relay}",
            f"hostfwd=tcp:127.0.0.1:{port}-{NODE_ADDRESS}:{port}",
        ]
        job = list(map(str, [Path(__file__).with_name("start-node"), runtime, *archives]))
        qemu = guest.qemu_command("6.1", images.NATIVE, job, self._exchange, ",".join(nic))
        self.spawn("guest", *qemu)

    def wait_for(self, find, what):
        return eventually(lambda: self.assert_alive() or find(), what, PATIENCE, pause=1)

    def set_paranoia(self, level):
        """Sets the guest's kernel.perf_event_paranoid."""
        draft, request = self._exchange / "draft", self._exchange / "paranoia"
        draft.write_text(str(level))
        draft.rename(request)
        self.wait_for(lambda: not request.exists(), "the sysctl")

    def power_off(self):
        """Returns whether the node's daemons and its kernel came through unharmed."""
        (self._exchange / "stop").touch()
        if "guest" in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.processes["guest"].wait(PATIENCE / 10)
        return guest.outcome(self._exchange) == 0

    def print_logs(self):
        for log in [*self.folder.glob("*.log"), *self._exchange.glob("*.log")]:
            lines = log.read_text(errors="replace").splitlines()
            print(f"== {log}", *lines[-200 if log.stem == "containers" else -15 :], sep="\n")

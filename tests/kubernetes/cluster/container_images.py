"""The images that the test node runs: ours, from the Dockerfile, and two small ones for pods."""

import hashlib
import shutil
import subprocess
import tempfile

from kernels import images
from support import CACHE, ROOT, tool
from support.cache import cached

AGENT, PYTHON, PAUSE = "pybpfprof:0.1.0", "python:test", "pause:test"
FOLDER = CACHE / "cluster"
# All that the Dockerfile's build reads.
SOURCES = "Makefile bpf deploy/Dockerfile offsets tests/packages/build.txt user vmlinux".split()
PYTHON_PACKAGES = ("python3.11-minimal", "libpython3.11-minimal", "libc6", "libexpat1", "zlib1g")


class Builder:
    """buildah with a store of its own. It needs no engine, and makes no cgroups or networks."""

    def __init__(self, folder):
        store = [f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs"]
        self._command = [tool("buildah"), *store]

    def __call__(self, *arguments):
        done = subprocess.run([*self._command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    def from_files(self, name, source, target="/", command=""):
        container = self("from", "scratch")
        self("copy", container, source, target)
        self("config", "--cmd", command, container)
        self("commit", "--rm", container, name)


def _archive(name, folder, make):
    def fill():
        folder.mkdir()
        with tempfile.TemporaryDirectory() as store:
            build = Builder(store)
            make(build)
            build("push", name, f"docker-archive:{folder}/image.tar:{name}")

    return cached(folder, fill) / "image.tar"


def _make_agent(build):
    """The base stands in for debian:bookworm-slim, so that no registry is needed."""
    build.from_files("base:test", images.debian_root())
    options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=base:test"]
    build("bud", *options, "-f", ROOT / "deploy/Dockerfile", "-t", AGENT, ROOT)


def _digest_of_sources():
    digest = hashlib.sha256()
    for top in map(ROOT.joinpath, SOURCES):
        for path in sorted([top, *top.rglob("*")]):
            if path.is_file():
                digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    return digest.hexdigest()[:12]


def agent():
    """Built again only when a source has changed."""
    folder = FOLDER / f"agent-{_digest_of_sources()}"
    for stale in set(FOLDER.glob("agent-*")) - {folder}:
        shutil.rmtree(stale)
    return _archive(AGENT, folder, _make_agent)


def python():
    files = images.unpacked(images.NATIVE.name, *PYTHON_PACKAGES)
    return _archive(PYTHON, FOLDER / "python", lambda build: build.from_files(PYTHON, files))


def pause():
    busybox = images.kernel("6.1", images.NATIVE) / "bin/busybox"
    recipe = (PAUSE, busybox, "/busybox", "/busybox sleep 86400")
    return _archive(PAUSE, FOLDER / "pause", lambda build: build.from_files(*recipe))

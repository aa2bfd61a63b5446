"""Boots a guest, runs one command in it as root, and powers it off."""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.cache import Unavailable, conda_environment
from support.paths import CACHE, GUEST_EXCHANGE, IN_CI, ROOT
from support.tools import tool

from . import images

# `init` starts the second CPU. The third stays offline, for tests to plug in.
MACHINE = "-accel tcg -smp 3 -m 3G -nodefaults -display none -no-reboot".split()
KERNEL_OPTIONS = "pybpfprof.guest=1 maxcpus=1 loglevel=1 panic=-1 mitigations=off tsc=reliable"
# On a busy host the timer test at boot sees too few ticks, and panics.
KERNEL_OPTIONS += " no_timer_check"
# The panic prints where each CPU was, and ends a run that would only time out.
KERNEL_OPTIONS += " softlockup_panic=1 panic_print=0x40"
KERNEL_TROUBLE = re.compile(r"BUG:|WARNING: CPU|Oops|Unable to handle kernel|blocked for more than")
JOB = """
cd {root}
/run/busybox stty -onlcr
/run/busybox setsid -c /run/busybox env -i {command}
echo $? >{exchange}/status
/run/busybox dmesg >{exchange}/dmesg
/run/busybox poweroff -f
"""


def _share(tag, folder, writable=False):
    path = str(folder).replace(",", ",,")
    access = "" if writable else ",readonly=on"
    options = f"mount_tag={tag},security_model=none,multidevs=remap{access}"
    return ["-virtfs", f"local,path={path},{options}"]


def _job(arch, command):
    environment = {
        "PATH": f"{arch.build}:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": Path.home(),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "CI": "1" if IN_CI else "",
        "PYBPFPROF_BUILD": arch.build,
        "PYBPFPROF_CACHE": arch.cache,
    }
    words = [f"{name}={value}" for name, value in environment.items()] + list(command)
    return JOB.format(
        root=shlex.quote(str(ROOT)), command=shlex.join(words), exchange=GUEST_EXCHANGE
    )


def qemu_command(version, arch, command, exchange, nic="none"):
    """Fills `exchange`, the folder that the guest can write. `nic` is for QEMU's -nic."""
    (exchange / "job").write_text(_job(arch, command))
    kernel = images.kernel(version, arch)
    release = images.kernel_release(kernel)
    images.write_initramfs(kernel, exchange / "initramfs")
    # Tag: where it is on the host, and where in the guest.
    shares = {
        "source": (ROOT, ROOT),
        "cache": (CACHE, CACHE),
        "boot": (kernel / "boot", "/boot"),
        "modules": (kernel / "lib/modules", "/lib/modules"),
    }
    (exchange / "shares").write_text("".join(f"{tag} {at}\n" for tag, (_, at) in shares.items()))
    return [
        tool(f"qemu-system-{arch.machine}"),
        *MACHINE,
        *arch.qemu,
        *("-nic", nic, "-serial", "stdio"),
        *("-kernel", kernel / f"boot/vmlinuz-{release}"),
        *("-initrd", exchange / "initramfs", "-append", f"console={arch.console} {KERNEL_OPTIONS}"),
        *_share("root", images.root(arch)),
        *_share("exchange", exchange, writable=True),
        *(word for tag, (folder, _) in shares.items() for word in _share(tag, folder)),
    ]


def _answer_request(arch, exchange):
    """The other half of support.cache._ask_host."""
    request, draft = exchange / "request", exchange / "draft"
    if not request.exists():
        return
    directory, specs = json.loads(request.read_text())
    request.unlink()
    try:
        conda_environment(Path(directory), specs, None if arch.native else arch.conda)
        draft.write_text("")
    except Unavailable as error:
        draft.write_text(str(error))
    draft.rename(exchange / "reply")


def outcome(exchange):
    if not (exchange / "dmesg").exists():
        print("The guest crashed or ran out of time.", file=sys.stderr)
        return 1
    log = (exchange / "dmesg").read_text(errors="replace")
    trouble = KERNEL_TROUBLE.search(log)
    if trouble:
        print(f"The guest's kernel complained:\n{log[trouble.start() :]}", file=sys.stderr)
        return 1
    return int((exchange / "status").read_text())


def run(version, arch, command, timeout=900, stdin=subprocess.DEVNULL, stdout=None):
    """Returns the command's exit status, or 1 if the guest's kernel came to harm."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder)
        words = qemu_command(version, arch, command, exchange)
        qemu = subprocess.Popen(words, stdin=stdin, stdout=stdout)
        deadline = time.monotonic() + timeout
        try:
            while qemu.poll() is None and time.monotonic() < deadline:
                _answer_request(arch, exchange)
                time.sleep(0.2)
        finally:
            qemu.terminate()
            qemu.wait()
        return outcome(exchange)


def main():
    parser = argparse.ArgumentParser(prog="tests/kernels/boot", description=__doc__)
    parser.add_argument("--kernel", choices=images.KERNEL_PACKAGES, default="6.1")
    parser.add_argument("--arch", choices=images.ARCHITECTURES, default=images.NATIVE.name)
    parser.add_argument("--timeout", type=int, default=3600, metavar="SECONDS")
    parser.add_argument("command", nargs="*", help="put -- before it; the default is a shell")
    options = parser.parse_args()
    arch = images.ARCHITECTURES[options.arch]
    try:
        if not arch.native:
            images.cross_build(arch)
        if options.command:
            return run(options.kernel, arch, options.command, options.timeout)
        shell = ["sh", "-c", "stty onlcr; exec bash"]
        return run(options.kernel, arch, shell, options.timeout, stdin=None)
    except Unavailable as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main())

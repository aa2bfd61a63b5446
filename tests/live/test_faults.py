"""Bad input and faults: one line with the cause and the remedy, and nothing lost."""

import fcntl
import os
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from support import WORKLOADS, parse_folded, python
from support.live import RATE, total, wait_for, wait_for_cpu
from support.spin import assert_spinning

USAGE, FAILURE = 2, 1
HAS_CC = bool(shutil.which("cc"))


@pytest.mark.parametrize(
    "arguments, culprit",
    [
        ("-a --colour", "--colour"),
        ("-a -Z", "-Z"),
        ("-a -d", "-d"),
        ("-a -d soon", "soon"),
        ("-a -d 0", "'0'"),
        ("-a -d -5", "-5"),
        ("-a -d 5x", "5x"),
        ("-a -d 99999999999999999999", "9999"),
        ("-a -F 0", "'0'"),
        ("-a -F fast", "fast"),
        ("-a -F 1000000000", "1000000000"),
        ("-p python", "python"),
        ("-p 0", "'0'"),
        ("-p 1,,2", "-p"),
        ("-p 4294967298", "4294967298"),
        ("-a --group-by colour", "colour"),
        ("-a --without brakes", "brakes"),
        ("-a --ring-size huge", "huge"),
        ("-d 1", "-a"),
        ("-a -p 1", "-p"),
        ("-a -- true", "-a"),
    ],
)
def test_bad_usage(lab, arguments, culprit):
    lab.run(*arguments.split()).assert_refused(USAGE, culprit)


def test_no_such_pid(lab):
    gone = lab.spawn("true")
    gone.wait()
    lab.run("-p", gone.pid).assert_refused(FAILURE, gone.pid, "no ")


def test_a_pid_with_no_python_in_it_or_under_it(lab):
    shell = lab.start("sh", "-c", "echo ready; sleep 600; exit")
    lab.run("-p", shell.pid).assert_refused(FAILURE, shell.pid, "Python")


def test_a_cgroup_that_is_not_there_or_is_no_cgroup(lab):
    for path in (lab.folder / "absent", lab.folder):
        lab.run("--cgroup", path).assert_refused(FAILURE, path)


def test_a_command_that_is_not_there(lab):
    lab.run("--", "./absent").assert_refused(127, "./absent")
    assert not list(lab.folder.glob("pybpfprof-*"))


def test_missing_privileges(lab, spinner):
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    lab.run("-p", spinner.pid, under=powerless).assert_refused(FAILURE, "sudo")


def with_mounts(script):
    """A command prefix: the script's mounts are seen by the profiler alone."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


def test_a_kernel_without_btf(lab):
    hidden = with_mounts("mount -t tmpfs none /sys/kernel/btf")
    lab.run("-a", "-d", 1, under=hidden).assert_refused(FAILURE, "CONFIG_DEBUG_INFO_BTF")


def test_a_kernel_that_refuses_us(lab):
    in_user_namespace = ["unshare", "--map-root-user"]
    lab.run("-a", "-d", 1, under=in_user_namespace).assert_refused(FAILURE, "run as root")


# Debian's kernels are hardened, unlike some hosts'. Only a native guest has a compiler.
@pytest.mark.parametrize("release", [pytest.param("6.2.16", marks=[pytest.mark.kernels] * HAS_CC)])
def test_a_kernel_that_can_deadlock_is_refused_unless_overridden(lab, spinner, release):
    shim = lab.folder / "uname.so"
    source = WORKLOADS / "false_uname.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, source], check=True)
    under = ["env", f"LD_PRELOAD={shim}", f"FALSE_RELEASE={release}"]
    result = lab.run("-p", spinner.pid, "-d", "100ms", under=under)
    if b"\0__check_object_size\0" in Path("/sys/kernel/btf/vmlinux").read_bytes():
        result.assert_refused(FAILURE, release, "deadlock", "--allow-unsafe-kernel")
    else:
        assert result.status == 0, "without hardened user copies there is no danger"
    assert_spinning(lab.attach(spinner, "--allow-unsafe-kernel", under=under).stacks)


@pytest.mark.parametrize("flag", ["-o", "--stats"])
@pytest.mark.parametrize("path", ["absent/out.folded", ".", "/proc/out.folded"])
def test_an_unwritable_output_is_found_before_the_command_starts(lab, flag, path):
    lab.run(flag, path, "--", "touch", "started").assert_refused(FAILURE, f"'{path}'")
    assert not (lab.folder / "started").exists()


def test_a_full_disk_at_the_end_saves_the_profile_elsewhere(lab, spinner):
    environment = {**os.environ, "TMPDIR": str(lab.folder)}
    profiler = lab.profiler("-p", spinner.pid, "-F", RATE, "-o", "/dev/full", env=environment)
    profiler.wait_until_sampling()
    wait_for_cpu([spinner.pid], 0.1)
    profiler.process.send_signal(signal.SIGINT)
    result = profiler.finish(check=False)
    (spare,) = lab.folder.glob("pybpfprof-*.folded")
    assert result.status == FAILURE and str(spare) in result.stderr
    assert_spinning(parse_folded(spare.read_bytes()))


def test_a_full_ring_is_counted_and_orphans_nothing(lab, any_python, spinner):
    profiler = lab.profiler("-a", "-F", 4999, "--ring-size", 65536).wait_until_sampling()
    profiler.process.send_signal(signal.SIGSTOP)
    wait_for_cpu([spinner.pid], 0.8)
    # All that is new about this one is first seen while the ring is full.
    late = lab.workload(any_python, "spin.py")
    wait_for_cpu([late.pid], 0.1)
    profiler.process.send_signal(signal.SIGCONT)
    wait_for_cpu([late.pid], 0.5)
    result = profiler.stop()
    assert result.stats["lost_ring_full"] > 1000
    assert re.search(r"ring.* full", result.stderr)
    assert_spinning(result.of(spinner.pid))
    assert_spinning(result.of(late.pid))
    assert {stack.command for stack in result.of(late.pid)} == {" ".join(late.args)}


@pytest.fixture
def future_python(lab):
    """A 3.13 whose binary says everywhere that it is 3.99."""
    real, copy = python("3.13"), lab.folder / "bin/python"
    copy.parent.mkdir()
    (lab.folder / "lib").symlink_to(real.prefix / "lib")
    shutil.copy(real, copy)
    version = int(subprocess.check_output([real, "-c", "import sys; print(sys.hexversion)"]))
    future = version & ~0xFF0000 | 99 << 16
    text = "{}.{}.{}\0".format(*real.version).encode()
    image = copy.read_bytes().replace(struct.pack("Q", version), struct.pack("Q", future))
    copy.write_bytes(image.replace(text, text.replace(b"3.13", b"3.99")))
    return copy


def test_an_unknown_version_is_refused_by_name_and_the_run_goes_on(lab, future_python, spinner):
    stranger = lab.workload(future_python, "spin.py")
    alone = lab.run("-p", stranger.pid)
    assert (alone.status, alone.stdout) == (FAILURE, b"")
    assert f"pid {stranger.pid}: CPython 3.99." in alone.stderr
    result = lab.record("-a", until=[spinner.pid, stranger.pid])
    assert "3.99" in result.stderr
    assert total(result.of(stranger.pid)) == 0
    assert_spinning(result.of(spinner.pid))


def test_stats_may_not_replace_the_profile(lab, spinner):
    result = lab.run("-p", spinner.pid, "-d", 1, "-o", "same", "--stats", "./same")
    result.assert_refused(1, "--stats", "same")


def test_a_stalled_reader_does_not_make_it_deaf_to_signals(lab, spinner):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    profiler = lab.profiler("-p", spinner.pid, "-F", RATE, stdout=writer).wait_until_sampling()
    wait_for_cpu([spinner.pid])

    def ended_after_a_signal():
        profiler.process.terminate()
        return profiler.process.poll() is not None

    wait_for(ended_after_a_signal, "the profiler to give up")
    assert profiler.process.returncode == -signal.SIGALRM
    os.close(reader)
    os.close(writer)

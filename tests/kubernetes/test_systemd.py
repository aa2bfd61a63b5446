"""The shipped unit under a real systemd, which is given no other unit to start."""

import contextlib
import gzip
import os
import shutil
from pathlib import Path

import pytest
from support import ROOT, WORKLOADS, tool

from .control_plane import eventually
from .scraping import fetch

pytestmark = [pytest.mark.guest_only, pytest.mark.live]

# Under /home and private to its user, so that the unit's own view of the files is not enough.
MAILER = """
[Service]
User=nobody
ExecStart=/home/mailer/python3 -S /home/mailer/spin.py
"""


def write_units(folder):
    (folder / "pybpfprof.service.d").mkdir(parents=True)
    shutil.copy(ROOT / "deploy/systemd/pybpfprof.service", folder)
    (folder / "pybpfprof.service.d/log.conf").write_text(
        f"[Service]\nStandardOutput=file:{folder}/log\n"
    )
    (folder / "mailer.service").write_text(MAILER)
    for target in "sysinit", "basic":
        (folder / f"{target}.target").write_text("[Unit]\n")
    (folder / "test.target").write_text("[Unit]\nWants=pybpfprof.service mailer.service\n")


def test_the_unit_profiles_another_service(lab, binary, tmp_path):
    units, home = tmp_path / "units", Path("/home/mailer")
    write_units(units)
    shutil.copy(binary, "/usr/local/bin")
    Path("/etc/default/pybpfprof").write_text("PYBPFPROF_INTERVAL=1s\n")
    home.mkdir(0o700)
    shutil.chown(home, "nobody")
    shutil.copy("/usr/bin/python3", home)
    shutil.copy(WORKLOADS / "spin.py", home)
    # The guest's root is the host's, whose units and generators must stay out of this.
    lab.spawn(
        *("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "env", "container=test"),
        f"SYSTEMD_UNIT_PATH={units}",
        f"SYSTEMD_GENERATOR_PATH={tmp_path}/none",
        f"SYSTEMD_ENVIRONMENT_GENERATOR_PATH={tmp_path}/none",
        *(tool("systemd"), "--system", "--unit=test.target", "--log-target=console"),
    )

    def kept():
        with contextlib.suppress(OSError):
            return gzip.decompress(fetch("http://127.0.0.1:7070/profile"))
        return b""

    try:
        eventually(lambda: b"/home/mailer/spin.py" in kept(), "the mailer's stacks")
    finally:
        print((units / "log").read_text())
    window = max(Path("/var/lib/pybpfprof").glob("*/*.gz"))
    assert b"mailer.service" in gzip.decompress(window.read_bytes())
    assert os.stat(window).st_mode & 0o077 == 0
    assert "warning" not in (units / "log").read_text()

import subprocess

import pytest


@pytest.fixture
def convert(binary, tmp_path):
    """Runs `pybpfprof convert` in tmp_path and checks its exit status."""

    def run(*args, stdin=b"", status=0):
        command = [binary, "convert", *args]
        result = subprocess.run(command, input=stdin, capture_output=True, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return subprocess.CompletedProcess(command, status, result.stdout, result.stderr.decode())

    return run

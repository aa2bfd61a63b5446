import pytest
from support import python


@pytest.fixture
def any_python():
    """For tests in which the version plays no part. Every guest has this one."""
    return python("3.12")


@pytest.fixture
def spinner(lab, any_python):
    return lab.workload(any_python, "spin.py")

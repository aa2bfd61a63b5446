"""Rules for every suite: what cannot be had is a skip with a reason, and in CI a skip fails."""

import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402
from support.cache import Unavailable  # noqa: E402
from support.paths import IN_CI  # noqa: E402


@pytest.fixture(scope="session")
def binary():
    assert support.BINARY.exists(), "run make first"
    return support.BINARY


@pytest.fixture(params=support.VERSIONS)
def each_python(request):
    """Runs the test once for each supported version."""
    return support.python(request.param)


def _fail_skip_in_ci(report):
    if report.skipped and IN_CI:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome, report.longrepr = "failed", f"A skip is a failure in CI. {reason}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    _fail_skip_in_ci(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _fail_skip_in_ci((yield).get_result())

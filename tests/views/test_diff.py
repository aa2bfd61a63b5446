import re

import pytest
from view_cases import HOSTILE, SITE, job, run, slow_and_fast, write


def sections(*arguments):
    head, *others = run("diff", *arguments).stdout.split("\n\n")
    tables = {part.splitlines()[0]: part.splitlines()[2:] for part in others}
    return head, {title: [" ".join(row.split()) for row in rows] for title, rows in tables.items()}


def test_a_fourfold_win_shows_though_its_share_is_the_same(tmp_path):
    old, new = job(tmp_path, "old", parse=800), job(tmp_path, "new", parse=200)
    head, tables = sections("--rate", 100, old, new)
    assert "Change: -6.00 s, 4.0x less, beyond sampling noise of 949 ms" in head
    assert tables["Changes in self time"] == [
        "-6.00 s 4.0x less 8.00 s 100.0% 2.00 s 100.0% parse (/srv/1/job.py)"
    ]


def test_moved_lines_and_folders_match_and_noise_is_set_apart(tmp_path):
    old = job(tmp_path, "old", steady=400, slower=100, dropped=50)
    new = job(tmp_path, "new", root="/srv/2", shift=7, steady=430, slower=190)
    _, tables = sections(old, new)
    assert tables["Changes in self time"] == [
        "+90 90.0% more 100 18.2% 190 30.6% slower (/srv/2/job.py)",
        "-50 gone 50 9.1% 0 0.0% dropped (/srv/2/job.py)",
    ]
    assert tables["Within sampling noise"] == ["+30 400 72.7% 430 69.4% steady (/srv/2/job.py)"]


def test_files_match_only_where_there_is_no_doubt(tmp_path):
    newer_site = SITE.replace("3.12", "3.13")
    old = f"f (/a/x/util.py:1) 99\nf (/a/y/util.py:1) 99\ng ({SITE}/one/core.py:1) 99\n"
    new = f"f (/b/z/util.py:1) 99\ng ({SITE}/two/core.py:1) 99\n"
    _, tables = sections(
        write(tmp_path / "old", old + f"h ({SITE}/one/api.py:1) 99\n"),
        write(tmp_path / "new", new + f"h ({newer_site}/one/api.py:5) 99\n"),
    )
    verdicts = sorted(row.split()[1] for row in tables["Changes in self time"])
    assert verdicts == ["gone"] * 3 + ["new"] * 2
    assert [row.split()[-2] for row in tables["Within sampling noise"]] == ["h"]


@pytest.mark.parametrize(
    "old, new, status, message",
    [
        (10000, 11500, 3, "15.0% more, which is above the limit of 10%"),
        (10000, 11000, 0, "^$"),
        (10000, 2500, 0, "^$"),
        (20, 30, 0, "within sampling noise; record for longer"),
    ],
)
def test_fail_above(tmp_path, old, new, status, message):
    files = job(tmp_path, "old", work=old), job(tmp_path, "new", work=new)
    result = run("diff", "--fail-above", "10%", *files, status=status)
    assert re.search(message, result.stderr) and "Change:" in result.stdout


def test_include_gates_one_function(tmp_path):
    files = job(tmp_path, "old", kept=900), job(tmp_path, "new", kept=800, added=100)
    run("diff", "--fail-above", "10%", *files)
    run("diff", "--fail-above", "10%", "--include", "added", *files, status=3)


def test_an_empty_recording_is_no_win(tmp_path):
    files = job(tmp_path, "old", work=100), job(tmp_path, "new")
    assert "nothing to compare" in run("diff", "--fail-above", "1%", *files, status=1).stderr


def test_rates_and_kinds(tmp_path):
    def timed(name, mode, interval_us):
        header = f"# austin: 3.7.0\n# interval: {interval_us}\n# mode: {mode}\n\n"
        return write(tmp_path / name, header + f"P1;T0:1;/a.py:f:1 {interval_us}\n" * 100)

    cpu = timed("cpu", "cpu", 10000)
    assert "10.0x less" in run("diff", cpu, timed("fast", "cpu", 1000)).stdout
    assert "one mode" in run("diff", cpu, timed("wall", "wall", 10000), status=1).stderr
    assert "--rate" in run("diff", cpu, job(tmp_path, "counts", f=100), status=1).stderr


def test_names_stay_text(tmp_path):
    text = run("diff", write(tmp_path / "\x1b[2J", HOSTILE), job(tmp_path, "new", f=1)).stdout
    assert "red%1B[31m" in text and text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "flags", ["--fail-above=10", "--fail-above=nan%", "--fail-above=-1%", "-oa.svg", "third"]
)
def test_bad_usage_gets_one_line(tmp_path, flags):
    path = job(tmp_path, "a", work=1)
    assert run("diff", flags, path, path, status=2, cwd=tmp_path).stderr.count("\n") == 1


def test_a_gate_that_matches_nothing_does_not_pass(tmp_path):
    files = job(tmp_path, "old", work=100), job(tmp_path, "new", renamed=900)
    run("diff", "--include", "work", *files)
    for pattern in "work", "wrok":
        result = run("diff", "--fail-above", "10%", "--include", pattern, *files, status=1)
        assert "nothing to judge" in result.stderr


def test_what_a_slower_rate_would_miss_is_noise(tmp_path):
    files = slow_and_fast(tmp_path)
    for old, new in files, files[::-1]:
        _, tables = sections(old, new)
        assert [row.split()[-2] for row in tables["Changes in self time"]] == ["long"]
        assert [row.split()[-2] for row in tables["Within sampling noise"]] == ["brief", "work"]

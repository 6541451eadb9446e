"""What `show` names is the code that ran, and a snapshot leaves its original alone."""

import os
import re
import sysconfig
from pathlib import Path

import pytest
from commands import HOLD, logs, output_of, refusal, show, stoker, submit, until_logged, wait
from support import PYTHON, run, script


def git(*arguments):
    return run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments).stdout.strip()


def test_the_commit_and_the_diff_are_recorded():
    Path("code.txt").write_text("one\n")
    git("init"), git("add", "."), git("commit", "-m", "first")
    clean = submit("true")
    Path("code.txt").write_text("two\n")
    changed = submit("true")
    Path("code.txt").write_text("three\n")
    commit = git("rev-parse", "HEAD")
    assert [(show(it)["commit"], show(it)["has_diff"]) for it in (clean, changed)] == [(commit, False), (commit, True)]
    assert stoker("show", "--diff", changed).stdout.endswith("-one\n+two\n")


@pytest.mark.parametrize("in_git", [False, True])
def test_editing_does_not_change_a_queued_snapshot(folder, in_git):
    Path("helper.py").write_text("VALUE = 'old'\n")
    Path(".gitignore").write_text("data\n")
    Path("data").mkdir()
    script(folder, "import helper; print(helper.VALUE); open('data/out', 'w')")
    if in_git:
        git("init")
    gate = submit(HOLD)
    frozen = submit("--snapshot", "--after", gate, "--", PYTHON, folder / "script.py")
    Path("helper.py").write_text("VALUE = 'new'\n")
    Path("release").touch()
    assert (wait(frozen), logs(frozen), Path("data/out").exists()) == (0, b"old\n", in_git)
    again = int(stoker("rerun", frozen).stdout)
    assert (wait(again), logs(again)) == (0, b"old\n")


def checkout(**files):
    for name, text in files.items():
        Path(name).write_text(text)
    git("init"), git("add", "."), git("commit", "-m", "first")
    return git("rev-parse", "HEAD")


def test_each_attempt_records_the_code_that_it_started_with():
    first = checkout(**{"job.sh": "echo first", ".gitignore": "release\n"})
    gate = submit(HOLD)
    job = submit("--after", gate, "--retries", 1, "--backoff", "1s", "--", "sh", "job.sh")
    sweep = submit("--after", job, "--sweep", "n=1,2", "cat job.sh")
    assert re.search(rf"commit at submission +{first}\n", stoker("show", job).stdout)
    Path("job.sh").write_text("echo second; until [ -e go ]; do sleep 0.02; done; exit 1\n")
    git("commit", "-am", "second")
    second = git("rev-parse", "HEAD")
    Path("release").touch()
    until_logged(job, "second")
    assert show(job)["commit"] == second
    Path("job.sh").unlink(), Path("job.sh").write_text("echo third\n"), Path("go").touch()

    assert (wait(job, sweep), logs(job)) == (0, b"third\n")
    revisions = [(it["attempt"], it["commit"], bool(it["diff"])) for it in show(job)["revisions"]]
    assert revisions == [(0, first, False), (1, second, False), (2, second, True)]
    lines = rf"commit +{second}, with changes .*\ncommit at attempt 1 +{second}\ncommit at submission +{first}\n"
    assert re.search(lines, stoker("show", job).stdout)
    for it in (job, sweep + 2):
        assert stoker("show", "--diff", it).stdout.endswith("+echo third\n")


def test_a_script_that_git_does_not_track_is_a_change():
    checkout(readme="")
    Path("results.csv").touch()
    assert not show(submit("true"))["has_diff"]
    Path("new.py").touch()
    assert stoker("show", "--diff", submit("true")).stdout == "[stoker: git does not track new.py]\n"


def test_a_snapshot_writes_through_to_nothing_but_what_is_marked_as_data(folder):
    Path("data").mkdir()
    sizes = {"small.pt": 3, "large.pt": 11 << 20, "target": 5, "data/shard": 11 << 20}
    for name, size in sizes.items():
        Path(name).write_bytes(bytes(size))
    Path("absolute").symlink_to(folder / "target"), Path("around").symlink_to(f"../{folder.name}/target")
    line = "for name in small.pt large.pt absolute around; do echo new >$name; done; cat target; readlink data/shard"
    assert output_of("--snapshot", "--input-path", "data", line) == f"new\n{folder}/data/shard\n"
    assert {name: os.path.getsize(name) for name in sizes} == sizes


def test_a_snapshot_takes_all_code_from_the_copy_and_all_checkpoints_from_the_original(folder):
    Path("kept").mkdir(), Path("bin").mkdir(), Path("kept/step").write_text("0")
    scripts = [Path("go.sh"), Path("bin/tool")]
    for path in scripts:
        path.write_text("#!/bin/sh\necho old"), path.chmod(0o755)
    line = f"cd {folder} && sh go.sh; sh '{folder}/go.sh'; tool; printf 1 >kept/step"
    flags = ["--snapshot", "--checkpoint-path", "kept", "--after", submit(HOLD)]
    job = submit(*flags, line, env={"PATH": f"{folder}/bin:{os.environ['PATH']}"})
    for path in scripts:
        path.write_text("#!/bin/sh\necho new")
    Path("release").touch()
    assert (wait(job), logs(job), Path("kept/step").read_text()) == (0, b"old\n" * 3, "1")


def test_too_much_for_a_snapshot_is_refused_before_any_is_copied(home):
    with open("sparse.bin", "wb") as file:
        file.truncate(5 << 30)
    said = refusal("submit", "--snapshot", "true")
    assert "the largest file is sparse.bin" in said and "have git ignore it" in said
    assert os.listdir(home / "state/snapshots") == []


def test_git_in_a_snapshot_stays_at_its_commit_and_leaves_the_checkout_alone():
    first = checkout(code="one\n", **{".gitignore": "release\n"})
    git("checkout", "-b", "trial"), git("remote", "add", "origin", "https://example.invalid/code.git")
    Path("code").write_text("two\n")
    line = (
        "git rev-parse HEAD; git branch --show-current; git remote get-url origin; git status -s; git checkout -qb own"
    )
    job = submit("--snapshot", "--after", submit(HOLD), line)
    git("commit", "-am", "second"), Path("release").touch()
    assert (wait(job), logs(job).decode()) == (0, f"{first}\ntrial\nhttps://example.invalid/code.git\n M code\n")
    assert (git("branch", "--show-current"), show(job)["commit"], show(job)["has_diff"]) == ("trial", first, True)


def test_an_editable_install_is_imported_from_the_snapshot(folder, tmp_path):
    """Setuptools lists a `src` folder in a `.pth` file, and installs a finder for any other layout."""
    python = tmp_path / "environment/bin/python"
    run(PYTHON, "-m", "venv", "--without-pip", python.parent.parent)
    modules = [Path("one/src/one/__init__.py"), Path("two/two/__init__.py")]
    for module in modules:
        module.parent.mkdir(parents=True), module.write_text("VALUE = 'old'")
        name = module.parent.name
        Path(name, "pyproject.toml").write_text(f"[project]\nname = '{name}'\nversion = '1'\n")
        build = "from setuptools import build_meta as it; import zipfile, sys; site = sys.argv[1]; "
        build += "zipfile.ZipFile(it.build_editable('.')).extractall(site)"
        run(PYTHON, "-c", build, sysconfig.get_path("purelib", "venv", {"base": python.parent.parent}), cwd=name)
    job = submit(
        "--snapshot",
        "--after",
        submit(HOLD),
        "--",
        python,
        script(tmp_path, "import one, two; print(one.VALUE, two.VALUE)"),
    )
    for module in modules:
        module.write_text("VALUE = 'newer'")
    Path("release").touch()
    assert (wait(job), logs(job)) == (0, b"old old\n")

"""No acknowledged job is lost, run twice or left "running"."""

import contextlib
import json
import os
import pty
import random
import re
import shutil
import signal
import sqlite3
import stat
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import (
    HOLD,
    daemon_pid,
    kill,
    listed,
    logs,
    number_in,
    refusal,
    shared_library,
    show,
    states,
    stoker,
    submit,
    until_logged,
    wait,
)
from support import PRIVATE_NETWORK, PYTHON, STOKER, parent_of, run, state_of, wait_for

# Makes every path below $NFS_FOLDER seem to be on NFS.
NFS = r"""
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

int statfs(const char *path, struct statfs *disk) {
    int result = syscall(SYS_statfs, path, disk);
    const char *folder = getenv("NFS_FOLDER");
    if (strncmp(path, folder, strlen(folder)) == 0) disk->f_type = 0x6969;
    return result;
}
"""


def test_a_job_and_its_log_and_code_outlive_the_daemon():
    job = submit(f"echo $PPID >supervisor; echo before; {HOLD}; echo after; exit 5")
    later = submit("--retries", 1, "--after", submit(HOLD), "echo later")
    supervisor = number_in("supervisor")
    kill(daemon_pid())
    Path("release").touch()
    wait_for(lambda: state_of(supervisor) == "Z")
    assert daemon_pid() is None
    assert (wait(job), logs(job), wait(later)) == (5, b"before\nafter\n", 0)


def test_a_new_daemon_counts_and_cancels_what_is_running():
    stoker("daemon", "start", "--cpus", 1)
    job = submit("--cpus", 1, "echo $$ >process; sleep 600")
    process = number_in("process")
    stoker("daemon", "stop")
    assert show(submit("--cpus", 1, "true"))["reason"] == "waiting for 1 core"
    stoker("cancel", job)
    assert (state_of(process), wait(2)) == ("Z", 0)


def test_a_lost_spawner_harms_no_job():
    first = submit("--cpus", 1, f"echo $PPID >supervisor; {HOLD}; exit 3")
    kill(parent_of(number_in("supervisor")))
    assert (wait(submit("touch release")), wait(first)) == (0, 3)


def test_a_lost_supervisor_fails_the_attempt_and_leaves_nothing():
    job = submit("setsid sleep 600 & echo $! >child; echo $PPID >supervisor; wait")
    kill(number_in("supervisor"))
    assert (wait(job), state_of(number_in("child"))) == (125, "Z")
    assert show(job)["reason"] == "it was lost: its supervisor was killed"


def edit_records(home, edit):
    with contextlib.closing(sqlite3.connect(home / "state/jobs.sqlite")) as database, database:
        for number, text in database.execute("SELECT id, record FROM records").fetchall():
            edit(record := json.loads(text))
            database.execute("UPDATE records SET record = ? WHERE id = ?", (json.dumps(record), number))


def test_after_a_restart_of_the_machine_only_a_job_with_retries_runs_again(home):
    for name, retries in (("once", 0), ("twice", 1)):
        line = f"echo $STOKER_ATTEMPT >>{name}; [ $STOKER_ATTEMPT = 2 ] || {{ echo $PPID >{name}.pid; sleep 600; }}"
        submit("--retries", retries, "--backoff", 0, "--cpus", 1, line)
    supervisors = [number_in("once.pid"), number_in("twice.pid")]
    for process in (daemon_pid(), *supervisors):
        kill(process)
    # What a supervisor wrote may never have reached the disk.
    shutil.rmtree(home / "state/jobs")
    edit_records(home, lambda record: record["grant"].update(boot="earlier"))
    assert (wait(1), wait(2), show(1)["reason"]) == (125, 0, "it was lost when the machine restarted")
    assert (Path("once").read_text(), Path("twice").read_text()) == ("1\n", "1\n2\n")


def test_the_daemon_and_its_jobs_survive_the_terminal():
    shell, terminal = pty.fork()
    if shell == 0:
        os.execvp("sh", ["sh", "-c", f'"$0" submit "echo up; {HOLD}; echo done"; touch submitted; sleep 600', STOKER])
    wait_for(Path("submitted").exists)
    until_logged(1, "up")
    daemon = daemon_pid()
    os.close(terminal)
    assert os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1]) == -signal.SIGHUP
    Path("release").touch()
    assert (wait(1), logs(1), daemon_pid()) == (0, b"up\ndone\n", daemon)


def test_first_commands_at_once_share_one_daemon():
    with ThreadPoolExecutor(12) as pool:
        jobs = list(pool.map(lambda _: submit("echo $STOKER_JOB_ID >>ran"), range(12)))
    assert wait(*jobs) == 0
    assert sorted(jobs) == sorted(map(int, Path("ran").read_text().split())) == list(range(1, 13))


@pytest.mark.parametrize("kills", [20, pytest.param(200, marks=pytest.mark.full)])
def test_kills_of_the_daemon_under_load(kills):
    stoker("daemon", "start", "--max-unreserved", 8)
    is_over, expected = threading.Event(), {}

    def load(seed):
        generator, earlier = random.Random(seed), []
        while not is_over.is_set():
            code, retries, workers = generator.choice([0, 0, 3]), generator.choice([0, 1]), generator.choice([1, 1, 2])
            name = f"job-{seed}-{len(earlier)}"
            mark = f"echo {name} $STOKER_ATTEMPT $STOKER_INDEX | tee -a ran; sleep {generator.choice([0, 0, 0.05])}"
            flags = ["--name", name, "--retries", retries, "--backoff", 0, "--workers", 1 if code else workers]
            earlier.append(submit(*flags, f"{mark}; exit {code}"))
            expected[earlier[-1]] = (name, code, 1 + retries if code else 1, 1 if code else workers)
            if len(earlier) > 5:
                wait(earlier[-5])

    with ThreadPoolExecutor(3) as pool:
        loads, generator, killed = [pool.submit(load, seed) for seed in range(3)], random.Random(0), set()
        try:
            while len(killed) < kills and not any(it.done() for it in loads):
                if (daemon := daemon_pid()) is not None:
                    time.sleep(generator.uniform(0, 0.15))
                    kill(daemon)
                    killed.add(daemon)
        finally:
            is_over.set()
        assert [it.result() for it in loads] == [None] * 3
    wait(*expected)
    assert len(expected) > kills
    found = {job["id"]: (job["name"], job["exit_code"], job["attempt"]) for job in listed("--all")}
    assert found == {job: facts[:3] for job, facts in expected.items()}
    runs = [
        f"{name} {a + 1} {t}" for name, _, tries, tasks in expected.values() for a in range(tries) for t in range(tasks)
    ]
    assert Counter(Path("ran").read_text().splitlines()) == Counter(runs)
    for job in generator.sample(sorted(expected), 20):
        assert logs(job, "worker-0").decode() == f"{expected[job][0]} {expected[job][2]} 0\n"


def on_a_full_disk():
    """Runs with its own mounts, since it fills a file system."""
    home = Path(os.environ["STOKER_HOME"])
    home.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=4M", "tmpfs", home)
    stoker("daemon", "start", "--max-unreserved", 1)
    first = submit(f"echo $PPID >supervisor; echo up; {HOLD}; seq 100000; echo 1 >>ran; exit 6")
    queued = [submit("echo $STOKER_JOB_ID >>ran") for _ in range(3)]
    until_logged(first, "up")
    run("dd", "if=/dev/zero", f"of={home}/filler", "bs=4096", check=False)

    assert "is there room on the disk" in refusal("submit", "echo refused >>ran", code=1)
    Path("release").touch()
    wait_for(lambda: state_of(number_in("supervisor")) == "Z")
    for _ in range(2):
        assert wait(first) == 6 and states() == ["failed"] + ["queued"] * 3
        assert "full" in stoker("daemon", "status").stdout
        kill(daemon_pid())
    assert states() == ["failed"] + ["queued"] * 3

    (home / "filler").unlink()
    wait_for(lambda: Path("ran").read_text().split() == ["1", "2", "3", "4"])
    assert (wait(*queued), states()) == (0, ["failed"] + ["succeeded"] * 3)
    assert logs(first).startswith(b"up\n1\n") and wait(submit("true")) == 0


PHASES = """
import sys
for phase in range(int(sys.argv[1])):
    open("go").read()
    sys.stdout.write("".join(f"{phase:02} {line:06}\\n" for line in range(2000)))
    sys.stdout.flush()
    open("done", "w").close()
"""
PHASE_BYTES = 20_000
GAP = re.compile(rb"\n\[stoker: (\d+) bytes of output were left out here\]\n")


def through_outages():
    """Likewise."""
    home = Path(os.environ["STOKER_HOME"])
    home.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=4M", "tmpfs", home)
    os.mkfifo("go"), os.mkfifo("done")

    def kept(job):
        """The offsets of the bytes that the log shows, each in its right place, and the length with its gaps."""
        parts, offsets, end = GAP.split(logs(job)), set(), 0
        for text, gap in zip(parts[::2], [*parts[1::2], 0], strict=True):
            assert text == output[end : end + len(text)]
            offsets.update(range(end, end + len(text)))
            end += len(text) + int(gap)
        return offsets, end

    for plan, limit in ((".F.F.F.F.F.F.", "1M"), (".F", "1M"), ("F", "1M"), (".F.F.F......F", "120K")):
        output = b"".join(b"%02d %06d\n" % (phase, line) for phase in range(len(plan)) for line in range(2000))
        job = submit("--log-limit", limit, f"echo $PPID >supervisor; {PYTHON} -c '{PHASES}' {len(plan)}; {HOLD}")
        shown, size = set(), {"1M": 1 << 20, "120K": 120 << 10}[limit]
        for phase, state in enumerate(plan):
            with open("go", "w"):
                (home / "filler").unlink(missing_ok=True)
                if state == "F":
                    run("dd", "if=/dev/zero", f"of={home}/filler", "bs=4096", check=False)
            Path("done").read_text()
            wait_for(lambda job=job, phase=phase: kept(job)[1] == (phase + 1) * PHASE_BYTES)
            shown |= kept(job)[0]
            assert state == "F" or shown >= {*range(phase * PHASE_BYTES, (phase + 1) * PHASE_BYTES)}
        if plan == "F":
            kill(number_in("supervisor"))
        Path("release").touch()
        wait_for(lambda: state_of(number_in("supervisor")) == "Z")
        (home / "filler").unlink(missing_ok=True)
        assert (wait(job) == 0) == (plan != "F")
        Path("release").unlink()
        (offsets, end), shown = kept(job), sorted(shown)
        assert end == len(output) > len(offsets)
        if len(shown) <= size:
            assert offsets >= {*shown}
        else:
            assert len(offsets) <= size and offsets >= {*shown[: size // 2], *shown[-3 * size // 8 :]}


@pytest.mark.parametrize("function", [on_a_full_disk, through_outages])
@pytest.mark.services
def test_a_full_disk(function):
    folders = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    code = f"import {__name__} as it; it.{function.__name__}()"
    run(*PRIVATE_NETWORK, PYTHON, "-c", code, env={"PYTHONPATH": folders})


def test_state_is_private(home):
    wait(submit("true", umask=0))
    assert stat.S_IMODE((home / "state").stat().st_mode) == 0o700
    assert (home / "state/daemon.sock").stat().st_mode & 0o077 == 0


@pytest.mark.services
def test_with_a_home_on_nfs_the_state_is_on_local_disk(home):
    home.mkdir()
    environment = {"LD_PRELOAD": shared_library("nfs.so", NFS), "NFS_FOLDER": home, "S": STOKER}
    line = 'mount -t tmpfs tmpfs /var/tmp && "$S" wait $("$S" submit --snapshot touch result)'
    line += ' && "$S" daemon status --json'
    status = json.loads(run(*PRIVATE_NETWORK, "sh", "-c", line, env=environment).stdout)
    assert status["folder"] == f"/var/tmp/stoker-0{home}/state" and status["jobs"]["succeeded"] == 1
    assert len(list(home.glob("state/snapshots/*/result"))) == 1
    assert os.listdir(home / "state") == ["snapshots"]


def test_a_later_or_damaged_database_is_refused_and_left_alone(home):
    wait(submit("true"))
    stoker("daemon", "stop")
    path = home / "state/jobs.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 1000")
    later = path.read_bytes()
    for contents, words in ((later, "written by a later Stoker"), (b"damaged" * 1000, "not a database")):
        path.write_bytes(contents)
        assert words in refusal("list", code=1) and path.read_bytes() == contents
    path.unlink()


def test_an_idle_daemon_is_small_and_never_wakes():
    wait(submit("--sweep", "n=1,2,3,4", "true"))
    gate = submit(HOLD)
    stoker("cancel", submit("--after", gate, "--sweep", f"n={','.join(map(str, range(10_000)))}", "true"))
    stoker("cancel", gate)
    stoker("ui")
    threads = Path(f"/proc/{daemon_pid()}/task")

    def switches():
        files = (thread / "status" for thread in threads.iterdir())
        return [line for file in files for line in file.read_text().splitlines() if "ctxt_switches" in line]

    def stays_asleep():
        with contextlib.suppress(OSError):
            before = switches()
            time.sleep(3)
            return switches() == before

    wait_for(lambda: int((threads.parent / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") < 30e6)
    wait_for(stays_asleep)

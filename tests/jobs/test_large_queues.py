"""Large jobs and long queues keep their order, and cost no more than their work."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import HOLD, daemon_pid, listed, output_of, refusal, show, states, stoker, submit, until_logged, wait
from stoker import jobs


def test_a_sweep_holds_and_stores_its_command_once(home):
    stoker("daemon", "start", "--max-unreserved", 1)
    submit(HOLD)
    files = [f"/data/train/shard-{index:06}-of-002000.tfrecord" for index in range(2000)]
    sweep = submit(
        "--sweep",
        "seed=" + ",".join(map(str, range(2000))),
        "--",
        "sh",
        "-c",
        'echo "$@"; sleep 600',
        "sh",
        "%seed%",
        *files,
    )
    for _ in range(2):
        stoker("daemon", "start")
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon_pid()}/status").read_text())[1]) << 10
        stored = sum(path.stat().st_size for path in (home / "state").glob("jobs.sqlite*"))
        # A copy for each job is 86 MB.
        assert peak < 80e6 and stored < 20e6
        stoker("daemon", "stop")
    Path("release").touch()
    until_logged(sweep + 1, " ".join(["0", *files]))
    assert show(sweep + 2000)["spec"] == show(sweep)["spec"] | {"sweep": {}}


def test_many_variables_arrive_and_too_many_are_refused():
    client = jobs.Client()
    job = client.wait(client.submit("env | grep -c ^V_", env={f"V_{index}": "" for index in range(20_000)}))
    assert client.logs(job) == "20000\n"
    with pytest.raises(jobs.Error, match="at most 50,000 variables"):
        client.submit("true", env={f"V{index}": "" for index in range(300_000)})
    values = ["--sweep", "a=" + "x" * 90_000, "--sweep", "b=" + ",".join(map(str, range(1000)))]
    assert "at most 16 MiB" in refusal("submit", *values, "true")


def test_jobs_that_all_differ_keep_their_order_say_why_they_wait_and_are_cancelled_together():
    stoker("daemon", "start", "--max-unreserved", 1)
    client, count = jobs.Client(), 250
    submit(HOLD)
    with ThreadPoolExecutor(16) as pool:
        list(
            pool.map(
                lambda it: client.submit(
                    "echo %job_id% >>order; [ %job_id% != 120 ] || sleep 600", time_limit=3600 + it
                ),
                range(count),
            )
        )
    assert {job["reason"] for job in listed()[1:]} == {"waiting its turn: jobs without `cpus` run 1 at a time"}
    assert output_of("--cpus", 1, "echo passes") == "passes\n"
    Path("release").touch()
    assert wait(119) == 0
    stoker("cancel", "--all")
    assert Path("order").read_text().split()[:118] == list(map(str, range(2, 120)))
    assert states() == ["succeeded"] * 119 + ["cancelled"] * (count - 118) + ["succeeded"]
    assert [job["attempt"] for job in listed()[120:-1]] == [0] * (count - 119)


def test_a_job_in_its_back_off_holds_up_nothing_and_a_new_policy_reorders_the_queue():
    stoker("daemon", "start", "--max-unreserved", 1)
    waiting = submit("--retries", 1, "--backoff", "5m", "false")
    submit(HOLD)
    first, urgent = submit("echo first >>order"), submit("--priority", 5, "echo urgent >>order")
    stoker("daemon", "start", "--policy", "fcfs")
    Path("release").touch()
    assert (wait(first, urgent), Path("order").read_text()) == (0, "first\nurgent\n")
    assert show(waiting)["reason"].startswith("retrying in")

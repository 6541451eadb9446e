"""A job runs as if it were typed, and ends as it was told to."""

import os
import resource
import subprocess
import time
from pathlib import Path

import pytest
from commands import (
    HOLD,
    listed,
    logs,
    number_in,
    output_of,
    refusal,
    show,
    states,
    stoker,
    submit,
    until_logged,
    wait,
)
from support import PYTHON, STOKER, run, script, state_of


def test_the_first_command_needs_no_set_up():
    assert stoker("daemon", "status", check=False).returncode == 3
    assert stoker("submit", "--", "echo", "hello").stdout == "1\n"
    assert (wait(1), logs(1), logs("echo")) == (0, b"hello\n", b"hello\n")
    assert stoker("list").stdout.splitlines()[1].split()[:3] == ["1", "echo", "succeeded"]


def test_a_job_has_its_submitters_surroundings_and_not_the_daemons(folder):
    stoker("daemon", "start", env={"ONLY_THE_DAEMONS": "1"}, umask=0o077, cwd="/")

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (333, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    line = 'echo "$PWD $(umask) $(ulimit -n) ${ONLY_THE_DAEMONS:-unset} $MINE $STOKER_JOB_ID $STOKER_ATTEMPT"; cat'
    job = submit(line, env={"MINE": os.fsdecode(b"\xff")}, umask=0o027, preexec_fn=few_files)
    assert (wait(job), logs(job)) == (0, f"{folder} 0027 333 unset ".encode() + b"\xff 1 1\n")


def test_arguments_arrive_as_they_were_typed():
    arguments = ["a b", "", "'\"", "$HOME", "*", "--cpus", "100%", "new\nline"]
    for flags in ([], ["--setup", "true"]):
        assert output_of(*flags, "--", "printf", "<%s>", *arguments) == "".join(f"<{it}>" for it in arguments)


def test_setup_runs_first_and_its_failure_is_the_jobs():
    assert output_of("--setup", "export A=1", "-e", "B=2", "--", "sh", "-c", "echo $A$B") == "12\n"
    job = submit("--setup", "false", "--", "touch", "ran")
    assert wait(job) == 1 and "the setup failed" in show(job)["reason"] and not Path("ran").exists()


def test_any_line_of_a_setup_can_fail_but_a_sourced_script_may_go_on():
    Path("activate").write_text("false\nexport A=1\n")
    assert output_of("--setup", "source ./activate\nexport B=2", "false; echo $A$B") == "12\n"
    assert wait(submit("--setup", "source missing\nexport B=2", "touch ran")) == 1 and not Path("ran").exists()


def test_a_likely_mistake_in_the_command_is_pointed_out():
    assert "put `python` before it" in stoker("submit", "train.py").stderr and stoker("submit", "true").stderr == ""


def test_a_job_is_sped_up_and_its_report_is_kept(folder, images):
    text = f"""
        import torch
        from torchvision import datasets, transforms as T

        dataset = datasets.ImageFolder({str(images)!r}, T.Compose([T.Resize((32, 32)), T.ToTensor()]))
        print(sum(batch.double().sum().item() for batch, _ in torch.utils.data.DataLoader(dataset, 4)))
    """
    assert output_of("--", PYTHON, script(folder, text)) == run(PYTHON, "script.py").stdout
    assert "15 samples, 100% native" in stoker("show", 1).stdout
    output_of("--env=STOKER_HOME=", "--", PYTHON, "script.py", env={"XDG_CACHE_HOME": os.fsdecode(b"\xff")})
    assert ["the cache is off" in stoker("show", job).stdout for job in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        (["sh", "-c", "exit 7"], 7, "it exited with code 7"),
        ([PYTHON, "-c", "{}['x']"], 1, "it exited with code 1: KeyError: 'x'"),
        (["sh", "-c", "kill -SEGV $$"], 139, "it was killed by SIGSEGV"),
        (["no-such-program"], 127, "it could not start: no-such-program: command not found"),
        ([PYTHON, "-c", "bytearray(1 << 50)"], 1, "it ran out of memory: MemoryError"),
    ],
)
def test_a_failure_has_its_code_and_cause(command, code, cause):
    job = submit("--", *command)
    assert (wait(job), show(job)["state"], show(job)["reason"]) == (code, "failed", cause)
    assert cause in stoker("show", job).stdout


def test_a_task_is_ended_at_its_memory_limit():
    job = submit("--memory", "60M", "--", PYTHON, "-c", "import time; kept = b'x' * (200 << 20); time.sleep(600)")
    assert wait(job) == 137
    assert "ran out of memory" in show(job)["reason"] and "limit is 60 MiB" in show(job)["reason"]


def test_retries_back_off_and_keep_each_log():
    job = submit("--retries", 3, "--backoff", 0.2, "echo try $STOKER_ATTEMPT; [ $STOKER_ATTEMPT = 3 ]")
    assert wait(job) == 0
    assert [logs(job, "--attempt", number) for number in (1, 2, 3)] == [b"try 1\n", b"try 2\n", b"try 3\n"]
    attempts = show(job)["attempts"]
    for earlier, later, least in zip(attempts, attempts[1:], (0.2, 0.4), strict=False):
        assert later["started_at"] - earlier["tasks"][0]["outcome"]["ended_at"] >= least
    assert "has made 3 attempts" in refusal("logs", job, "--attempt", 4)
    assert (wait(submit("--retries", 1, "--backoff", 0, "exit 4")), show(job + 1)["attempt"]) == (4, 2)


def test_a_time_limit():
    job = submit("--time-limit", 0.2, "sleep 600")
    assert (wait(job), show(job)["reason"]) == (124, "it reached its time limit of 0.2s")


def test_after_waits_for_success_and_passes_a_failure_on():
    first = submit("--name", "first", f"{HOLD}; touch made")
    second = submit("--after", "first", "cat made; exit 3")
    third = submit("--after", f"{first},{second}", "true")
    assert show(second)["reason"] == "waiting for job 1 to succeed"
    Path("release").touch()
    assert (wait(third), logs(second), states()) == (130, b"", ["succeeded", "failed", "cancelled"])
    assert show(third)["reason"] == "job 2, which it was to follow, ended as failed"
    assert "would never start" in refusal("submit", "--after", second, "true")
    assert '--after: there is no job "99"' in refusal("submit", "--after", 99, "true")


def test_cancelling_sends_the_chosen_signal_once(folder):
    text = """
        import signal, sys, time

        def save(number, _):
            print(signal.Signals(number).name)
            time.sleep(0.3)
            sys.exit(print("saved"))

        signal.signal(signal.SIGUSR1, save), signal.signal(signal.SIGINT, save)
        print("ready")
        time.sleep(600)
    """
    script(folder, text)
    for flags, name in (([], "SIGUSR1"), (["--signal", "int"], "SIGINT")):
        job = submit("--signal", "USR1", f"cd . && {PYTHON} script.py 2>&1 | tee copy && true")
        until_logged(job, "ready")
        stoker("cancel", job, *flags)
        assert (wait(job), logs(job).decode()) == (130, f"ready\n{name}\nsaved\n")


def test_after_the_grace_every_descendant_is_ended():
    escape = "(setsid env -i sh -c 'trap \"\" TERM; echo $$ >escaped; sleep 600' &)"
    job = submit("--grace", 0.5, f"trap '' TERM; {escape}; echo $$ >stubborn; sleep 600")
    processes, start = [number_in("escaped"), number_in("stubborn")], time.monotonic()
    stoker("cancel", job)
    assert time.monotonic() - start >= 0.5 and list(map(state_of, processes)) == ["Z", "Z"]


def test_what_a_command_leaves_behind_is_ended():
    assert wait(submit("setsid sleep 600 & echo $! >left")) == 0
    assert state_of(number_in("left")) == "Z"


def test_a_sweep_limits_its_jobs_and_reruns_what_failed():
    stoker("daemon", "start", "--max-unreserved", 8)
    line = f"{HOLD}; echo %lr% %n%; [ %lr% = 1e-4 ] || [ -e mended ]"
    sweep = submit("--sweep", "lr=0.10,1e-4", "--sweep", "n=a b,$(x)", "--max-parallel", 3, line)
    assert states() == ["running"] * 3 + ["queued"]
    assert listed()[3]["reason"] == "waiting its turn: its sweep runs 3 at a time"
    Path("release").touch()
    assert (wait(sweep), show(sweep)["reason"]) == (1, "2 of its 4 jobs failed")
    assert logs(sweep) == b"[2] 0.10 a b\n[3] 0.10 $(x)\n[4] 1e-4 a b\n[5] 1e-4 $(x)\n"
    Path("mended").touch()
    again = int(stoker("rerun", "--failed", sweep).stdout)
    assert (wait(again), logs(again)) == (0, b"[7] 0.10 a b\n[8] 0.10 $(x)\n")
    assert "nothing in job 6 has failed" in refusal("rerun", "--failed", again)


def test_a_long_line_keeps_its_order_and_all_of_it_says_why_it_waits():
    stoker("daemon", "start", "--max-unreserved", 1)
    sweep = submit("--sweep", "n=" + ",".join(map(str, range(30))), f"{HOLD}; echo %n% >>order")
    later, urgent = submit("echo later >>order"), submit("--priority", 5, "echo urgent >>order")
    assert {job["reason"] for job in listed()[1:]} == {"waiting its turn: jobs without `cpus` run 1 at a time"}
    Path("release").touch()
    assert wait(sweep, later, urgent) == 0
    assert Path("order").read_text().split() == ["0", "urgent", *map(str, range(1, 30)), "later"]


def test_cancelling_a_sweep_starts_no_more_of_it():
    sweep = submit("--sweep", "n=1,2,3,4,5", "--max-parallel", 1, "touch ran-%n%; echo up; sleep 600")
    until_logged(sweep, "up")
    stoker("cancel", sweep)
    assert (states(), os.listdir()) == (["cancelled"] * 5, ["ran-1"])
    assert "--cancelled" in refusal("rerun", "--failed", sweep)
    assert len(show(stoker("rerun", "--failed", "--cancelled", sweep).stdout.strip())["jobs"]) == 5


def test_a_comma_in_brackets_is_part_of_a_sweeps_value():
    assert output_of("--sweep", "layers=[64,64],[128]", "echo %layers%") == "[2] [64,64]\n[3] [128]\n"


def test_cancelling_by_name_tells_of_earlier_jobs_and_all_ends_them():
    submit("sleep", 600), submit("sleep", 600)
    assert stoker("cancel", "sleep").stderr == "stoker: earlier jobs named sleep go on: 1\n"
    assert stoker("cancel", 2).stderr == "stoker: job 2 was cancelled already\n"
    stoker("cancel", "--all")
    assert states() == ["cancelled"] * 2


def test_the_last_lines_of_a_log():
    wait(submit("--log-limit", "2M", "seq 900000"))
    assert (logs(1, "--tail", 2), logs(1, "-n", 0)) == (b"899999\n900000\n", b"")
    assert logs(1, "-n", 50_000).split() == [b"%d" % number for number in range(850_001, 900_001)]


def test_logs_keep_every_byte_in_order():
    job = submit(r"printf '10%%\r50%%\r\377\0\033[1m'; echo error >&2; printf end")
    assert (wait(job), logs(job)) == (0, b"10%\r50%\r\xff\0\x1b[1merror\nend")


def test_logs_are_followed_live_and_through_retries():
    code = f"import os; print('try', os.environ['STOKER_ATTEMPT']); os.system({HOLD!r}); exit(1)"
    job = submit("--retries", 1, "--backoff", 0, "--", PYTHON, "-c", code)
    with subprocess.Popen([STOKER, "logs", "-f", str(job)], stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"try 1\n"
        Path("release").touch()
        assert (follower.stdout.read(), follower.wait()) == (b"try 2\n", 0)


def test_the_log_limit_keeps_the_start_and_the_traceback(home):
    job = submit("--log-limit", "64K", "--", PYTHON, "-c", "print('first'); print('noise\\n' * 10**6); 1 / 0")
    assert wait(job) == 1
    log = logs(job).decode()
    assert log.startswith("first\n") and log.endswith("ZeroDivisionError: division by zero\n")
    assert log.count("bytes of output were left out here") == 1
    assert sum(path.stat().st_size for path in (home / "state/jobs").rglob("*") if path.is_file()) < 66 << 10


def test_tasks_are_prefixed_unless_one_is_named():
    assert output_of("--workers", 2, "printf 'rank %s' $RANK") == "[worker-0] rank 0\n[worker-1] rank 1"
    assert logs(1, "worker-1") == b"rank 1"
    assert "it has worker-0, worker-1" in refusal("logs", 1, "worker-2")


def test_a_list_is_limited_and_filtered():
    wait(submit("--sweep", "code=0,1,0,0", "exit %code%"))
    assert [job["id"] for job in listed("-n", 2)] == [4, 5]
    assert [job["id"] for job in listed("--state", "failed")] == [3]
    assert 'there is no job "nothing"' in refusal("show", "nothing")

"""A job succeeds only when all its workers have, and a rank's place in its group stays with it."""

from pathlib import Path

import pytest
from commands import HOLD, logs, output_of, show, stoker, submit, wait
from support import STOKER, wait_for


def ends(job):
    return {task["name"]: task["outcome"]["end"] for task in show(job)["attempts"][-1]["tasks"]}


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow", "jax"])
@pytest.mark.parametrize("code", [0, 3])
def test_a_worker_that_outlasts_the_chief_is_waited_for_and_decides(framework, code):
    line = f"[ $STOKER_INDEX = 0 ] || {{ {HOLD}; touch saved; exit {code}; }}"
    job = submit("--framework", framework, "--workers", 2, "--grace", 0, line)
    after = submit("--after", job, "cat saved")
    wait_for(lambda: show(job)["reason"] == "its chief has ended, and worker-1 is still running")
    Path("release").touch()
    assert (wait(job), wait(after), ends(job)["worker-1"]) == (code, 130 if code else 0, "exited")


def test_only_servers_are_stopped_and_only_after_the_workers():
    roles = f"chief: {{command: 'true'}}, worker: {{command: '{HOLD}'}}, ps: {{command: sleep 600}}"
    job = submit("-f", "-", input=f"{{grace: 0, roles: {{{roles}}}}}")
    wait_for(lambda: "worker-0 is still running" in (show(job)["reason"] or ""))
    assert show(job)["attempts"][0]["tasks"][2]["outcome"] is None
    Path("release").touch()
    assert (wait(job), ends(job)) == (0, {"chief-0": "exited", "worker-0": "exited", "ps-0": "stopped"})


def test_a_job_is_no_success_if_its_last_worker_is_cancelled_or_runs_out_of_time():
    late = submit("--workers", 2, "--time-limit", 1, "[ $RANK = 0 ] || sleep 600")
    job = submit("--workers", 2, "[ $RANK = 0 ] || sleep 600")
    wait_for(lambda: "is still running" in (show(job)["reason"] or ""))
    stoker("cancel", job)
    assert (wait(job), wait(late)) == (130, 124)


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow", "jax"])
def test_a_job_that_a_rank_submits_is_no_rank(framework):
    names = "env | cut -d= -f1 | sort"
    line = f"[ $STOKER_INDEX = 0 ] || {STOKER} submit --name child '{names}'"
    assert "inherit" not in output_of("--framework", framework, "--workers", 2, line)
    assert (wait("child"), logs("child").decode()) == (0, output_of(names))


def test_other_launchers_ranks_are_not_inherited_either_and_can_be_given():
    ranks = ["RANK", "WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "PMI_RANK", "SLURM_STEP_ID", "SLURM_PROCID"]
    line = "echo " + " ".join(f"${{{name}-no}}" for name in [*ranks, "SLURM_JOB_ID"])
    said = stoker("submit", "-e", "RANK=given", line, env=dict.fromkeys([*ranks, "SLURM_JOB_ID"], 1)).stderr
    assert (wait(1), logs(1)) == (0, b"given no no no no no no 1\n") and "doesn't inherit WORLD_SIZE" in said
    assert output_of("echo $MASTER_PORT $RANK", env={"MASTER_PORT": 1234, "RANK": 8}) == "1234 8\n"

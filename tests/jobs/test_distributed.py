"""Unmodified scripts of each framework find each other."""

import json
import re
from pathlib import Path

import pytest
from commands import HOLD, logs, number_in, show, stoker, submit, wait
from support import PRIVATE_NETWORK, PYTHON, ROOT, STOKER, run, state_of, wait_for

SCRIPTS = ROOT / "examples/jobs"


def train(*arguments):
    """Frameworks listen on every address, so the daemon gets a network of its own."""
    line = '"$0" wait $("$0" submit --time-limit 10m "$@")'
    result = run(*PRIVATE_NETWORK, "sh", "-c", line, STOKER, *arguments, check=False)
    assert result.returncode == 0, result.stderr + logs(1).decode()[-6000:]


def results(*tasks):
    return [re.search(rb"^result: (.*)", logs(1, task), re.MULTILINE)[1].decode() for task in tasks]


@pytest.mark.services
def test_pytorch_restarts_as_a_group_when_a_rank_dies():
    dies_once = f"[ $STOKER_ATTEMPT$RANK = 11 ] && kill -9 $$; exec {PYTHON} {SCRIPTS}/pytorch_ddp.py"
    train("--framework", "pytorch", "--workers", 2, "--retries", 1, dies_once)
    assert results("worker-0", "worker-1") == ["2 ranks, weight 3.00"] * 2
    assert [task["outcome"]["end"] for task in show(1)["attempts"][0]["tasks"]] == ["stopped", "exited"]


@pytest.mark.services
def test_tensorflow_with_mirrored_workers():
    train("--framework", "tensorflow", "--workers", 2, "--", PYTHON, SCRIPTS / "tensorflow_mirrored.py")
    assert results("worker-0", "worker-1") == ["2 replicas, weight 3.00"] * 2


@pytest.mark.services
def test_tensorflow_with_a_parameter_server():
    train("-f", SCRIPTS / "parameter_server.yaml", "--", PYTHON, SCRIPTS / "tensorflow_parameter_server.py")
    assert results("chief-0") == ["weight 3.00 on /job:ps"]
    assert [task["outcome"]["end"] for task in show(1)["attempts"][0]["tasks"]] == ["exited", "stopped", "stopped"]


@pytest.mark.services
def test_jax():
    train("--framework", "jax", "--workers", 2, "--", PYTHON, SCRIPTS / "jax_processes.py")
    assert results("worker-0", "worker-1") == ["2 processes, weight 3.00"] * 2


def test_ports_never_collide():
    stoker("daemon", "start", "--max-unreserved", 20)
    sweep = "n=" + ",".join(map(str, range(20)))
    submit("--sweep", sweep, "--framework", "tensorflow", "--workers", 2, f"echo $TF_CONFIG >%n%.$STOKER_INDEX; {HOLD}")
    wait_for(lambda: sum(path.stat().st_size > 0 for path in Path().iterdir()) == 40)
    assert len({it for path in Path().iterdir() for it in json.loads(path.read_text())["cluster"]["worker"]}) == 40


def test_a_dead_rank_is_blamed_and_the_others_are_stopped():
    job = submit("--workers", 3, f"echo $$ >$RANK; [ $RANK = 2 ] || sleep 600; {HOLD}; exit 9")
    processes = [number_in(str(rank)) for rank in range(3)]
    Path("release").touch()
    assert (wait(job), show(job)["reason"]) == (9, "worker-2 exited with code 9")
    assert set(map(state_of, processes)) == {"Z"}

"""No job of a sweep reads or overwrites another's results."""

import json
from pathlib import Path

import pytest
from commands import logs, output_of, refusal, show, stoker, submit, wait


def test_each_job_has_its_own_checkpoints_and_a_rerun_finds_them():
    Path("kept").mkdir()
    line = "cat %checkpoint_path%/last 2>/dev/null; echo %lr% >%checkpoint_path%/last; echo %lr% >%saved_model_path%"
    paths = ["--checkpoint-path", "kept", "--saved-model-path", "out/model.pt"]
    said = stoker("submit", "--sweep", "lr=0.1,0.2", "--max-parallel", 1, *paths, line).stderr
    assert (wait(1), logs(2, "worker-0"), logs(3, "worker-0")) == (0, b"", b"")
    assert "%checkpoint_path% is kept/lr=%lr%/" in said and "kept/lr=0.2/" in stoker("show", 3).stdout
    assert [Path(f"out/lr={lr}/model.pt").read_text() for lr in (0.1, 0.2)] == ["0.1\n", "0.2\n"]
    again = int(stoker("rerun", 1).stdout)
    assert (wait(again), logs(again + 1, "worker-0"), logs(again + 2, "worker-0")) == (0, b"0.1\n", b"0.2\n")


@pytest.mark.parametrize(
    ("sweep", "typed", "used"),
    [
        ({"a": [1, 2]}, "runs/%a%", "runs/%a%"),
        ({"a": [1, 2]}, "runs/%job_id%", "runs/%job_id%"),
        ({"a": [1]}, "runs", "runs/a=%a%/"),
        ({"a": [1, 2], "b": [3, 4]}, "runs/%a%", "runs/%a%/b=%b%/"),
        ({"a": [1, 2], "b": [3, 4]}, "s3://bucket/runs/", "s3://bucket/runs/a=%a%,b=%b%/"),
        ({"a": [1, 2]}, "s3://my.bucket", "s3://my.bucket/a=%a%/"),
        ({"a": [1, 2]}, "s3://bucket/last.pt", "s3://bucket/a=%a%/last.pt"),
        ({"a": [1, 2]}, "last.pt", "a=%a%/last.pt"),
        ({"a": [1, 1]}, "runs/%a%", "runs/%a%/%job_id%/"),
        ({"a": [1, 11], "b": [1, 11]}, "%a%%b%", "%a%%b%/%job_id%/"),
        ({"a": ["google/t5", "meta/llama"]}, "runs", "runs/a=%a%/"),
        ({"a": ["org", "org/model"]}, "runs", "runs/%job_id%/"),
        ({"a": ["org/model", "../up"]}, "runs", "runs/%job_id%/"),
        ({"a": ["x" * 300, "y"]}, "runs", "runs/%job_id%/"),
        ({"api_key": ["first", "second"]}, "runs", "runs/%job_id%/"),
    ],
)
def test_a_path_is_changed_only_where_two_jobs_would_share_it(sweep, typed, used):
    job = json.dumps({"command": "true", "sweep": sweep, "checkpoint_path": typed})
    assert json.loads(stoker("submit", "--dry-run", "-f", "-", input=job).stdout)["checkpoint_path"] == used


def test_a_command_that_names_the_path_itself_has_to_keep_its_jobs_apart():
    flags = ["submit", "--dry-run", "--sweep", "lr=1,2", "--checkpoint-path", "runs", "--", "train"]
    assert "every job of the sweep would write to runs/last.pt" in refusal(*flags, "--out=runs/last.pt")
    for own in ("runs/%lr%", "%checkpoint_path%/%lr%"):
        assert json.loads(stoker(*flags, own).stdout)["checkpoint_path"] == "runs"


def test_the_id_is_a_placeholder_wherever_a_sweeps_value_is():
    flags = ["--name", "run-%job_id%", "-e", "OWN=%job_id%", "--setup", "export FIRST=%job_id%"]
    flags += ["--checkpoint-path", "runs/%job_id%/", "--links", "page=http://localhost/%job_id%"]
    job = submit(*flags, "echo %job_id% $OWN $FIRST $STOKER_CHECKPOINT_PATH >%checkpoint_path%/out")
    assert (wait(job), Path("runs/1/out").read_text()) == (0, "1 1 1 runs/1/\n")
    assert (show(job)["name"], show(job)["links"]) == ("run-1", {"page": "http://localhost/1"})
    assert output_of("--sweep", "n=a,b", "--", "echo", "%n%%job_id%") == "[3] a3\n[4] b4\n"
    assert "another name" in refusal("submit", "--sweep", "job_id=1,2", "true")

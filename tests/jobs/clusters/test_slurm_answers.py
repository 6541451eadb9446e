"""How the answers of Slurm's other versions are read, through programs that only print them."""

import os

import pytest
from commands import show, submit, wait
from engines import until_reason

SBATCH = r"""
text=$(cat)
echo "$text" | sed -n 's/^#SBATCH --job-name=//p' >name
touch "$(echo "$text" | sed -n 's/^#SBATCH --output="\(.*\)%j.out"/\17.out/p')"
"""


@pytest.fixture
def job_with(folder, monkeypatch):
    def job_with(row):
        squeue = f'[ ! -e {folder}/name ] || echo "7|{row}|None|$(cat {folder}/name)"'
        for name, text in {"sbatch": SBATCH, "squeue": squeue, "scancel": ""}.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        return submit("--engine=slurm", "true")

    return job_with


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("FAILED|768", 3),
        ("FAILED|3:0", 3),
        ("FAILED|0:9", 137),
        ("FAILED|N/A", 125),
        ("FAILED|0", 125),
        ("COMPLETED|0:0", 0),
    ],
)
def test_only_a_completed_job_succeeds(job_with, row, code):
    assert wait(job_with(f"{row}|0")) == code


def test_a_row_that_cannot_be_read_is_not_a_job_that_has_gone(job_with):
    job = job_with("RUNNING|0|N/A")
    until_reason(job, "can't read what squeue printed")
    assert show(job)["state"] == "queued"

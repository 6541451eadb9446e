"""What is YARN's own."""

import re
import shutil
from pathlib import Path

import pytest
from commands import logs, refusal, show, until_logged, wait
from engines import hold, name_of, result_of, started, submit, succeed, until_reason

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with started("yarn", tmp_path_factory) as site:
        yield site


def test_files_are_localized_downloaded_and_uploaded(site, folder):
    (folder / "code").mkdir()
    (folder / "code/train.sh").write_text('cat "$1"; echo weights >"$2/model"; echo step >"$CHECKPOINTS/last"')
    site.files["stoker/in put"] = b"data\n"
    paths = [
        f"--{key}-path={site.store}/{name}"
        for key, name in [("input", "in put"), ("saved-model", "out"), ("checkpoint", "steps")]
    ]
    command = ["sh", "src/train.sh", "%input_path%", "%saved_model_path%"]
    job = succeed(site, "--localize=code:src", "--env=CHECKPOINTS=%checkpoint_path%", *paths, "--", *command)
    assert b"\ndata\n" in logs(job)
    assert (site.files["stoker/out/model"], site.files["stoker/steps/last"]) == (b"weights\n", b"step\n")
    job = submit(site, f"--input-path={site.store}/none", "true")
    assert wait(job) == 1 and "could not get its files" in show(job)["reason"]


def test_a_server_that_cannot_upload_fails_the_job_for_good(site, folder):
    (folder / "job.yaml").write_text("{roles: {worker: {}, ps: {}}, framework: tensorflow, retries: 1}")
    server = f"echo shard >%saved_model_path%/shard; touch {folder}/release; sleep 600"
    line = f"echo ran >>{folder}/runs; [ $STOKER_ROLE = ps ] && {{ {server}; }}; {hold(folder)}"
    job = submit(site, "-f", "job.yaml", f"--saved-model-path={site.store.removesuffix('stoker')}read-only/out", line)
    code, story = result_of(job)
    assert code != 0 and show(job)["reason"].startswith("ps-0 could not upload its files"), story
    kept = Path(re.search(r"/var/tmp/[^/\s]+", show(job)["reason"])[0])
    assert [it.read_text() for it in kept.rglob("shard")] == ["shard\n"] and (
        folder / "runs"
    ).read_text() == "ran\n" * 2
    shutil.rmtree(kept)


def test_refusals(site):
    assert "unknown queue: none" in refusal("submit", *site.flags, "--queue=none", "true")
    assert "can't use the store" in refusal(
        "submit", *site.flags, f"--store={site.store.removesuffix('stoker')}read-only", "true"
    )


def test_expired_credentials(site, folder):
    job = submit(site, hold(folder))
    users, site.manager.users = site.manager.users, []
    until_reason(job, "does not accept the credentials")
    (folder / "release").touch()
    site.manager.users = users
    assert wait(job) == 0


def test_failures_that_yarn_does_not_count_use_up_retries(site, folder):
    job = submit(site, "--retries=1", f"echo ran >>{folder}/runs; echo began; {hold(folder)}; exit 3")
    until_logged(job, "began")
    component = site.manager.services[name_of(job)].definition["components"][0]
    component["configuration"]["properties"]["yarn.service.container-failure-per-component.threshold"] = "4"
    (folder / "release").touch()
    assert (wait(job), (folder / "runs").read_text()) == (3, "ran\nran\n")


def test_a_lost_container_is_blamed(site):
    job = submit(site, "--workers=2", "echo began; sleep 600")
    until_logged(job, "[worker-1] began")
    site.manager.services[name_of(job)].containers["worker-1"][2].kill()
    code, story = result_of(job)
    assert code == 125 and show(job)["reason"].startswith("worker-1 was lost"), story

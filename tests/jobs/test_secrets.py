"""A job gets its secrets, and nothing that describes the job shows them."""

import json
import sys

import pytest
from commands import fetch, logs, refusal, show, stoker, submit, wait

MASK = "***masked***"


def dry(**keys):
    return json.loads(stoker("submit", "--dry-run", "-f", "-", input=json.dumps({"command": "true", **keys})).stdout)


def test_no_description_of_a_job_has_its_secrets():
    line = "echo $WANDB_API_KEY $DATABASE %token% --password=hush4; echo 'OSError: https://me:hush5@host/'; exit 1"
    flags = ["-e", "WANDB_API_KEY=hush1", "-e", "DATABASE=postgres://me:hush2@db/runs", "--sweep", "token=hush3"]
    flags += ["--setup", "export HF_TOKEN=hush6", "--links", "page=https://me:hush7@host/", "--keep-urls"]
    flags += ["--input-path", "https://host/data?X-Amz-Signature=hush8&part=1"]
    submitted = stoker("submit", *flags, line)
    shown = [
        submitted.stderr,
        stoker("wait", 1, check=False).stderr,
        stoker("submit", "--dry-run", *flags, line).stdout,
    ]
    for command in (["list"], ["show", 1], ["show", 2]):
        shown += [stoker(*command).stdout, stoker(*command, "--json").stdout]
    for engine in ("slurm", "yarn"):
        preview = stoker("submit", "--dry-run", "--engine", engine, *flags, line)
        shown += [preview.stdout + preview.stderr]
    address, _, token = stoker("ui").stdout.strip().partition("/?token=")
    for route in ("/v1/jobs", "/v1/jobs/1", "/v1/jobs/2/wait"):
        shown += [fetch(address + route, headers={"Authorization": f"Bearer {token}"})[1].decode()]
    assert [text for text in shown if "hush" in text or MASK not in text] == []

    again = int(stoker("rerun", 2).stdout)
    for job in (2, again):
        assert (wait(job), logs(job).split(b"\n")[0]) == (
            1,
            b"hush1 postgres://me:hush2@db/runs hush3 --password=hush4",
        )


@pytest.mark.parametrize(
    "line",
    [
        "train --api-key <> --lr 0.1",
        "train --hf_token='<>' +wandb.api_key=<>",
        'PGPASSWORD="<>" psql; AWS_SECRET_ACCESS_KEY=<>; STRIPE_KEY=<> run',
        "curl -H 'Authorization: Bearer <>' 'https://host/a?sig=<>&b=1'",
        "train --token \\\n  <>; aws configure set aws_secret_access_key <>; curl -u me:<> host",
        "HF_TOKEN_WRITE=<> SSHPASS=<> SLACK_WEBHOOK_URL=<> run",
        "echo \"Command '['train', '--token', '<>']' failed\"",
        """run '{"password": "<>", "user": "me"}'""",
        "pip install git+https://me:<>@host/code.git@main redis://:<>@host:6379",
    ],
)
def test_a_secret_is_masked_and_the_rest_stays(line):
    assert dry(command=line.replace("<>", "s3/cr+et"))["command"] == line.replace("<>", MASK)


def test_arguments_keys_and_mappings():
    key = "hf_" + "aB3" * 11
    typed = ["run", "--password", "a b;c", "--token=a b", "--auth", "--next", key, f"https://{key}@host/"]
    shown = ["run", "--password", MASK, f"--token={MASK}", "--auth", "--next", MASK, f"https://{MASK}@host/"]
    assert dry(command=typed)["command"] == shown
    typed = ["wandb", "login", "a1" * 20, "-u", "me:word", f"https://{'b2' * 10}@host/"]
    assert dry(command=typed)["command"] == ["wandb", "login", MASK, "-u", f"me:{MASK}", f"https://{MASK}@host/"]
    assert dry(roles={"worker": {"env": {"SECRET": "ab"}}})["roles"] == {"worker": {"env": {"SECRET": MASK}}}
    assert dry(localize=["https://host/a?token=ab:a:ro"])["localize"] == [f"https://host/a?token={MASK}:a:ro"]


def test_what_only_sounds_like_a_secret_stays():
    line = "run --max_tokens 512 --token_dim 64 --pad_token '<pad>' --tokenizer gpt2 --sort_key loss --key image "
    line += "--use_auth_token True --token $HF_TOKEN --password %word% hf_datasets_cache_folder_of_2024 "
    line += "--max_new_token 128 --no-token train.csv --user 1000:1000 ssh://git@host:22/code "
    line += "http://host:8080/a@b s3://bucket/at:12@x docker://team/train:1.0@sha256:ab"
    env = {"TOKEN_FILE": "/run/token", "GOOGLE_APPLICATION_CREDENTIALS": "/keys/a.json", "TOKENIZERS_PARALLELISM": "no"}
    assert dry(command=line, env=env) == {"command": line, "env": env}


def test_a_long_commands_secret_is_masked_where_the_list_cuts_it():
    job = submit("--", "true", "x" * 175, "https://me:hush-and-much-more@host")
    assert "hush" not in show(job)["command"] and len(show(job)["command"]) == 200
    assert show(submit("HF_TOKEN=hush true"))["name"] == "true"


def test_a_failures_cause_has_no_secret_of_the_jobs_variables():
    line = 'echo "ValueError: $MY_TOKEN and $API_KEY are wrong"; exit 1'
    job = submit("-e", "MY_TOKEN=hush-given", line, env={"API_KEY": "hush-inherited"})
    assert (wait(job), show(job)["reason"]) == (1, f"it exited with code 1: ValueError: {MASK} and {MASK} are wrong")


def test_a_token_that_comes_from_the_setup_does_not_leave_a_service_open():
    flags = ["--setup", "export STOKER_SERVE_TOKEN=late", "--", f"{sys.executable} -m http.server --bind $HOST $PORT"]
    assert "set it before stoker serve" in refusal("serve", *flags, code=1)


def test_a_job_that_was_copied_with_its_masks_is_refused():
    copied = json.dumps(dry(env={"API_KEY": "hush"}))
    assert "-:1: `env` has ***masked*** where" in refusal("submit", "-f", "-", input=copied)


def test_an_update_keeps_a_services_secrets():
    server = f"echo $API_KEY $REVISION >seen; exec {sys.executable} -m http.server --bind $HOST $PORT"
    address = stoker("serve", "--name", "files", "-e", "API_KEY=hush", "--", server).stdout.strip()
    stoker("serve", "--update", "files", "-e", "REVISION=2")
    assert fetch(f"{address}/seen")[1] == b"hush 2\n"

"""A job's TensorBoard answers only to its link."""

import contextlib
import json
import re
import sys
from pathlib import Path

import pytest
from commands import HOLD, fetch, logs, refusal, show, stoker, submit, wait
from images import PYTHON_MOUNTS
from support import PYTHON, run, script, wait_for

WRITE = """
    import sys
    from tensorboard.summary import Writer

    writer = Writer(sys.argv[1])
    writer.add_scalar("loss", 0.25, step=7)
    writer.close()
"""
SCALARS = "data/plugin/scalars/scalars?run=.&tag=loss"


@pytest.fixture(autouse=True)
def no_tensorflow(folder, monkeypatch):
    """TensorBoard would take seconds to import it."""
    (folder / "path/tensorflow").mkdir(parents=True)
    (folder / "path/tensorflow/__init__.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(folder / "path"))


def until_served(url):
    def answer():
        assert show(1)["state"] == "running" and not show(1)["attempts"][0]["tasks"][-1]["outcome"], logs(1)
        with contextlib.suppress(ConnectionError):
            return fetch(url)[0] == 200

    wait_for(answer)


def listening_ports(mark):
    """Of the processes that have this in their environment."""
    sockets = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (process / "environ").read_bytes():
                sockets |= {str(it.readlink()) for it in (process / "fd").iterdir()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return [int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_it_opens_only_through_its_link(folder):
    (folder / "temporary").mkdir()
    (folder / "hmac.py").write_text("raise SystemExit('shadowed')")
    line = f"{PYTHON} -P {script(folder, WRITE)} %checkpoint_path%; {HOLD}"
    printed = stoker("submit", "--tensorboard", "--checkpoint-path=runs", line, env={"TMPDIR": folder / "temporary"})
    pattern = r"tensorboard: ((http://127.0.0.1:(\d+)/)([0-9a-f]{32})/)\n"
    link, root, port, secret = re.fullmatch(pattern, printed.stderr).groups()
    until_served(link + SCALARS)
    assert [point[1:] for point in json.loads(fetch(link + SCALARS)[1])] == [[7, 0.25]]
    status, page, headers = fetch(link)
    assert (status, headers["Referrer-Policy"]) == (200, "same-origin") and b"<html" in page.lower()
    assert fetch(link[:-1])[2]["Location"] == f"/{secret}/"
    for path in ("", SCALARS, f"{secret[:-1]}/", f"{secret}0/", "%C3%A9/data/environment"):
        status, body, headers = fetch(root + path)
        assert status == 403 and secret not in f"{body}{headers}"
    assert listening_ports(secret) == [int(port)]
    assert secret not in run("ps", "-eww", "-o", "args", errors="replace").stdout + logs(1).decode()
    assert not list((folder / "temporary").glob(".tensorboard-info/*"))

    stoker("daemon", "stop")
    assert show(1)["links"]["tensorboard"] == link
    Path("release").touch()
    assert wait(1) == 0
    assert secret not in stoker("rerun", 1).stderr


def test_in_a_container_with_a_command_of_its_own(folder, image):
    role = {"image": image, "command": f"{Path(PYTHON).with_name('tensorboard')} --logdir=. --bind_all --port=%port%"}
    role["env"] = {"PYTHONPATH": str(folder / "path")}
    (folder / "job.json").write_text(json.dumps({"tensorboard": True, "roles": {"tensorboard": role}}))
    link = show(submit("-f", "job.json", f"--image={image}", *PYTHON_MOUNTS, HOLD))["links"]["tensorboard"]
    until_served(link + "data/environment")
    root, secret, _ = link.rsplit("/", 2)
    assert fetch(f"{root}/data/environment")[0] == 403
    assert secret not in run("ps", "-eww", "-o", "args", errors="replace").stdout


@pytest.mark.parametrize(
    "start",
    ["#!{0}/python3 -E\n", "#!/bin/sh\n'''exec' \"{0}/python3\" \"$0\" \"$@\"\n' '''\n", "#!/bin/sh\nexec shim\n"],
)
def test_it_runs_with_the_python_of_its_program(folder, start):
    (folder / "bin").mkdir()
    for name, text in {"tensorboard": start.format(folder / "bin"), "python3": "#!/bin/sh\ntouch release\n"}.items():
        (folder / "bin" / name).write_text(text)
        (folder / "bin" / name).chmod(0o755)
    (folder / "job.yaml").write_text("{tensorboard: true, roles: {tensorboard: {command: [bin/tensorboard]}}}")
    assert wait(submit("-f", "job.yaml", "--time-limit=1m", HOLD)) == 0


def test_a_command_that_would_need_no_secret_is_refused(folder):
    role = {"command": [sys.executable, "-m", "tensorboard.main"]}
    (folder / "job.json").write_text(json.dumps({"tensorboard": True, "roles": {"tensorboard": role}}))
    assert "start the command with `tensorboard`" in refusal("submit", "-f", "job.json", "true")

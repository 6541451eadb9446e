"""Tokens, quotas, losses and the command line."""

import os
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager

import pytest
from gpu_support import SIMULATED, serving
from slow_link import SlowLink
from support import PRIVATE_NETWORK, PYTHON, STOKER, run, script, state_of, wait_for


@contextmanager
def holding(server, cases, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*server.prefix, cases, "hold"], text=True, **pipes, **options) as client:
        try:
            assert client.stdout.readline() == "ready\n"
            yield client
        finally:
            client.terminate()


def test_each_client_has_a_process_that_goes_with_it(server, cases):
    with holding(server, cases), holding(server, cases, env=os.environ | {"CUDA_VISIBLE_DEVICES": "1"}):
        status = server.status()
        clients = sorted(status["clients"], key=lambda client: list(client["memory"]))
        assert [client["memory"] for client in clients] == [{device["uuid"]: 4000} for device in status["devices"]]
        table = run(STOKER, "gpu", "status", "--gpu-server", server.address).stdout
        assert table.count("Simulated GPU") == table.count("cases") == 2
        os.kill(clients[0]["pid"], signal.SIGKILL)
        wait_for(lambda: server.status()["clients"] == clients[1:])
        assert state_of(clients[0]["worker_pid"]) == "Z" != state_of(clients[1]["worker_pid"])


def test_a_quota(cases):
    with serving("--memory", "64M") as server:
        run(*server.prefix, cases, "quota")


@pytest.mark.parametrize(("victim", "number"), [("server", signal.SIGKILL), ("worker", signal.SIGSTOP)])
def test_a_lost_server_becomes_an_error(server, cases, victim, number):
    with holding(server, cases) as client:
        os.kill(server.process.pid if victim == "server" else server.status()["clients"][0]["worker_pid"], number)
        output, errors = client.communicate(timeout=120)
    assert (client.returncode, output) == (0, "cudaErrorDevicesUnavailable\n")
    assert errors.count("lost the GPU server") == 1


def test_only_kernels_that_are_used_are_sent_and_only_once(server, cases, home):
    run(*server.prefix, cases, "copies")
    assert not list(home.glob("cache/kernels-1/*"))
    run(*server.prefix, cases, "streams")
    (kept,) = home.glob("cache/kernels-1/*")
    before, whole = kept.stat().st_ino, kept.read_bytes()
    run(*server.prefix, cases, "streams")
    assert kept.stat().st_ino == before
    kept.write_bytes(whole[:100])
    run(*server.prefix, cases, "streams")
    assert kept.read_bytes() == whole


def test_a_token_is_required_on_both_sides(server):
    for command, token, words in [
        ([*server.prefix, "echo", "ran"], "", "STOKER_GPU_TOKEN is not set"),
        ([*server.prefix, "echo", "ran"], "another", "different values of STOKER_GPU_TOKEN"),
        ([STOKER, "gpu", "status", "--gpu-server", server.address], "another", "different values"),
        ([*SIMULATED, STOKER, "gpu", "serve", "--listen=127.0.0.1:0"], "", "STOKER_GPU_TOKEN is not set"),
    ]:
        result = run(*command, env={"STOKER_GPU_TOKEN": token}, check=False)
        assert result.returncode != 0 and result.stdout == "" and words in result.stderr


@pytest.mark.parametrize(
    ("opening", "words"), [(b"STOKER-GPU\x63" + bytes(42), "protocol 99"), (b"HTTP/1.1 400 Bad", "not Stoker's")]
)
def test_another_version_or_program_is_named(opening, words):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [STOKER, "run", f"--gpu-server=127.0.0.1:{listener.getsockname()[1]}", "true"]
        client = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        with listener.accept()[0] as connection:
            connection.sendall(opening)
            assert words in client.communicate()[1] and client.returncode == 2


def test_strangers_leave_the_server_serving(server, cases):
    host, port = server.address.split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)) as noisy:
        noisy.sendall(b"GET / HTTP/1.1\r\n\r\n")
        run(*server.prefix, cases, "streams")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--gpu-server=box", "true"], "expected HOST:PORT"),
        (["run", "--gpu-server=unix:none", "true"], "`stoker gpu serve` is running"),
        (["run", "--gpu-server=unix:none", "--gpus=1", "true"], "cannot be used with"),
        (["gpu", "serve", "--memory=8"], "needs a unit"),
        (["gpu", "serve", "--listen=unix:taken"], "in use"),
    ],
)
def test_bad_flags(arguments, words, tmp_path):
    (tmp_path / "taken").write_text("mine")
    result = run(*SIMULATED, STOKER, *arguments, cwd=tmp_path, check=False)
    assert result.returncode != 0 and words in result.stderr and (tmp_path / "taken").read_text() == "mine"


def test_a_machine_without_a_gpu_says_so():
    result = run(*SIMULATED, STOKER, "gpu", "serve", env={"CUDA_VISIBLE_DEVICES": ""}, check=False)
    assert result.returncode == 1 and "found no GPU" in result.stderr


def test_one_host_shares_memory(cases):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(listen=f"unix:{folder}/gpu") as server,
        holding(server, cases),
    ):
        assert server.status()["clients"][0]["transport"] == "shared-memory"


def test_through_a_relay_even_loopback_is_tls(server, cases):
    with holding(server, cases), holding(server._replace(address=SlowLink(server.address).address), cases):
        assert sorted(client["transport"] for client in server.status()["clients"]) == ["tcp", "tls"]


@pytest.mark.services
def test_a_short_token_serves_only_this_machine():
    command = [*PRIVATE_NETWORK, *SIMULATED, STOKER, "gpu", "serve", "--listen=0.0.0.0:7878"]
    result = run(*command, env={"STOKER_GPU_TOKEN": "a-trial"}, check=False)
    assert (result.returncode, result.stdout) == (2, "") and "at least 12 characters" in result.stderr
    with serving(variables={"STOKER_GPU_TOKEN": "a-trial"}):
        pass


@pytest.mark.parametrize("call", ["cuInit(0)", "nvmlInit_v2()", "cuDriverGetVersion(ctypes.byref(ctypes.c_int()))"])
def test_a_program_that_cannot_reach_its_server_does_not_go_on_without_it(server, call, tmp_path):
    code = f"import ctypes; ctypes.CDLL(None).{call}; print('went on')"
    result = run(*server.prefix, "env", f"STOKER_GPU_SERVER=unix:{tmp_path}/gone", PYTHON, "-c", code, check=False)
    assert (result.returncode, result.stdout) == (1, "") and "could not use the GPU server" in result.stderr


BEYOND_LOOPBACK = """
import subprocess, sys
from gpu_support import serving
subprocess.run("ip address add 192.0.2.1/32 dev lo".split(), check=True)
with serving(listen="192.0.2.1:7878") as server:
    for name in ("copies", "pinned", "threads"):
        subprocess.run([*server.prefix, sys.argv[1], name], check=True)
    subprocess.Popen([*server.prefix, sys.argv[1], "hold"], stdout=subprocess.PIPE).stdout.readline()
    print({client["transport"] for client in server.status()["clients"]})
"""


@pytest.mark.services
def test_beyond_loopback_it_is_tls(cases, tmp_path):
    command = [*PRIVATE_NETWORK, PYTHON, script(tmp_path, BEYOND_LOOPBACK), cases]
    assert run(*command, env={"PYTHONPATH": os.path.dirname(__file__)}).stdout == "{'tls'}\n"

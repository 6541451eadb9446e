"""Who can reach a service: by its address, and by its replicas' own ports."""

import http.client
import os
import re
from pathlib import Path

import models
import pytest
from commands import fetch, kill, refusal, shared_library, show, stoker
from images import PYTHON_MOUNTS
from services import APP, ask, serve, server_of
from support import PYTHON, run, script

TOKEN = {"STOKER_SERVE_TOKEN": "the-test's-token"}
BEARER = {"Authorization": "Bearer the-test's-token"}
# Serves on $PORT, and on a second port of its own. GET /PORT fetches from that port of loopback.
CALLER = """
    import json, os, socket, threading, urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps({"pid": os.getpid(), "ports": [it.server_port for it in servers]}).encode()
            if self.path != "/":
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                body = opener.open(f"http://127.0.0.1:{self.path[1:]}/", timeout=60).read()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    class BothFamilies(ThreadingHTTPServer):
        address_family = socket.AF_INET6

    main = ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler)
    servers = [main, BothFamilies(("::ffff:127.0.0.1", 0), Handler)]
    threading.Thread(target=servers[1].serve_forever).start()
    main.serve_forever()
"""
ON_A_SOCKET = """
    import http.server, socketserver, sys

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler).serve_forever()
"""


def answers(host, port):
    connection = http.client.HTTPConnection(host, port, timeout=1)
    try:
        connection.connect()
    except OSError:
        return False
    connection.close()
    return True


def ports_of(process):
    return re.findall(rf":(\d+) .*pid={process},", run("ss", "-ltnpH").stdout)


@pytest.mark.services
def test_a_commands_ports_are_closed_to_all_but_the_proxy_and_itself(folder):
    other = serve("--name", "other", "--", PYTHON, script(folder, APP), "outside")
    url = serve("--name", "app", "--replicas", 2, "--", PYTHON, script(folder, CALLER), env=TOKEN)
    first = ask(url, headers=BEARER)
    assert sorted(map(int, ports_of(first["pid"]))) == sorted(first["ports"])
    assert not any(answers("127.0.0.1", port) for port in first["ports"])
    assert ask(f"{url}/{other.rpartition(':')[2]}", headers=BEARER)["version"] == "outside"
    kill(first["pid"])
    assert all(ask(url, "GET", headers=BEARER)["pid"] != first["pid"] for _ in range(4))
    stoker("cancel", "app")

    url = serve("--name", "app", "--", PYTHON, "script.py")
    assert all(answers("127.0.0.1", port) for port in ask(url)["ports"])
    serve("--update", "app", env=TOKEN)
    facts = ask(url, headers=BEARER)
    assert not answers("127.0.0.1", facts["ports"][0])
    assert all(ask(f"{url}/{port}", headers=BEARER) == facts for port in facts["ports"])


@pytest.mark.services
def test_a_model_has_no_port(home):
    url = serve(models.onnx_file("m.onnx"), env=TOKEN)
    replica = int(run("pgrep", "-f", f"__main__.py {home}").stdout)
    assert ports_of(replica) == [] and ports_of(server_of(replica)) == [url.rpartition(":")[2]]
    assert fetch(f"{url}/v2/health/ready")[0] == 401 and ask(f"{url}/v2/health/ready", headers=BEARER)["ready"]
    assert (home / "state").stat().st_mode & 0o077 == 0
    assert TOKEN["STOKER_SERVE_TOKEN"] not in run("ps", "-ww", "-eo", "args").stdout


def test_a_system_that_cannot_close_ports_refuses_and_names_a_way_out(folder, monkeypatch):
    """It has the filter of Docker's containers on `pidfd_getfd`."""
    source = """
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        __attribute__((constructor)) static void forbid(void) {
            struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_pidfd_getfd, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps});
        }
    """
    # A path that is too long for a socket's address.
    monkeypatch.setenv("STOKER_HOME", f"{os.environ['STOKER_HOME']}/{'long ' * 20}")
    stoker("daemon", "start", env={"LD_PRELOAD": shared_library("forbid.so", source)})
    try:
        error = refusal("serve", "--", PYTHON, script(folder, APP), "one", env=TOKEN, code=1)
        assert "would answer without the token" in error and "%socket%" in error
        Path("page.txt").write_text("served")
        url = serve("--", f"{PYTHON} {script(folder, ON_A_SOCKET)} %socket%", env=TOKEN)
        assert fetch(f"{url}/page.txt", headers=BEARER)[:2] == (200, b"served") and fetch(url)[0] == 401
    finally:
        stoker("cancel", "--all")
        stoker("daemon", "stop")


def test_a_containers_ports_are_closed(folder, image):
    flags = ["--image", image, *PYTHON_MOUNTS]
    url = serve(*flags, "--", PYTHON, script(folder, APP), "one", env=TOKEN)
    body = os.urandom(3 << 20)
    assert fetch(f"{url}/echo", "POST", body, BEARER)[1] == body and fetch(url)[0] == 401
    container = run("docker", "ps", "--quiet", "--filter", f"ancestor={image}").stdout.strip()
    address = run("docker", "inspect", "--format", "{{.NetworkSettings.IPAddress}}", container).stdout.strip()
    port = int(run("docker", "exec", container, "printenv", "PORT").stdout)
    assert address and not answers(address, port) and not answers("127.0.0.1", port)
    stoker("cancel", 1)
    assert show(1)["state"] == "cancelled"

    everywhere = [PYTHON, "-m", "http.server", "--bind", "0.0.0.0", "%port%"]
    error = refusal("serve", *flags, "--", *everywhere, env=TOKEN, code=1)
    assert "it listens on 0.0.0.0:" in error and "listen only on $HOST" in error
    assert "missing: No such file" in refusal("serve", *flags, "--", "missing", env=TOKEN, code=1)


def test_a_token_is_never_ignored(folder):
    command = ["--", PYTHON, script(folder, APP), "one"]
    Path("job.yaml").write_text('env: {STOKER_SERVE_TOKEN: "the-test\'s-token"}\n')
    url = serve("-f", "job.yaml", *command)
    assert fetch(url)[0] == 401 and ask(url, headers=BEARER)
    for token in (os.fsdecode(b"\xff"), "line\n"):
        assert "printable ASCII" in refusal("serve", "--name", "b", *command, env={"STOKER_SERVE_TOKEN": token}, code=1)


def test_other_sites_pages_cannot_use_a_service_with_no_token(folder):
    url = serve("--", PYTHON, script(folder, APP), "one")
    embedded = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
    foreign = [
        {"Host": "rebound.example:80"},
        {"Host": "localhost.example"},
        {"Origin": "https://site.example"},
        {"Origin": "http://192.0.2.1"},
        {"Origin": "null"},
        embedded,
        {**embedded, "Referer": "https://site.example/localhost"},
    ]
    near = [
        {"Host": "localhost:1"},
        {"Host": "[::1]:1"},
        {"Host": "workstation:1", "Origin": "http://workstation:1"},
        {"Origin": url},
        {"Origin": "http://localhost:3000"},
        {**embedded, "Referer": "http://localhost:3000/page"},
        {**embedded, "Sec-Fetch-Dest": "document"},
    ]
    assert [fetch(url, headers=it)[0] for it in foreign + near] == [403] * len(foreign) + [200] * len(near)
    serve("--update", 1, env=TOKEN)
    assert all(ask(url, headers={**it, **BEARER}) for it in foreign)

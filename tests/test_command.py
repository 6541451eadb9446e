"""The command can't tell that it runs under `stoker run`."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import tarfile
from contextlib import contextmanager

import pytest
from support import PYTHON, STOKER, TIMEOUT, run, run_with_report, script, state_of, wait_for


def test_arguments_and_streams_pass_through():
    arguments = ["--report", "", "a b", "$HOME", "--", "--help", os.fsdecode(b"\xff")]
    code = "import sys; print(ascii(sys.argv[1:]), sys.stdin.read())"
    for separator in ([], ["--"]):
        result = run(STOKER, "run", *separator, PYTHON, "-c", code, *arguments, input="typed")
        assert result.stdout == f"{arguments!a} typed\n"


@pytest.mark.parametrize(("code", "expected"), [("exit 0", 0), ("exit 7", 7), ("kill $$", -15), ("kill -9 $$", -9)])
def test_ends_as_the_command_did(code, expected):
    assert run(STOKER, "run", "sh", "-c", code, check=False).returncode == expected


@pytest.mark.parametrize("disable", ["", "1"])
def test_a_program_that_cannot_start_is_named(tmp_path, disable):
    missing = run(STOKER, "run", "no-such-program", check=False, env={"STOKER_DISABLE": disable})
    assert (missing.returncode, missing.stderr) == (127, "error: no-such-program: command not found\n")
    not_executable = run(STOKER, "run", script(tmp_path, ""), check=False, env={"STOKER_DISABLE": disable})
    assert not_executable.returncode == 126
    assert "stoker run python train.py" in not_executable.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ("--cache", "lots"),
        ("--cache", "-1"),
        ("--verify", "-1"),
        ("--report", "/no/such/file"),
        ("--report", "/"),
        ("--reprot", "x"),
    ],
)
def test_bad_flags_are_named_before_anything_runs(flags):
    result = run(STOKER, "run", *flags, "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert flags[0] in result.stderr


def test_inherits_signal_settings_and_descriptors():
    def unusual():
        for ignored in (signal.SIGHUP, signal.SIGPIPE, signal.SIGCHLD):
            signal.signal(ignored, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    for command in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        for prepare in (None, unusual):
            assert run(STOKER, "run", *command, preexec_fn=prepare).stdout == run(*command, preexec_fn=prepare).stdout


def test_disabled_is_a_plain_exec():
    process = subprocess.Popen(
        [STOKER, "run", "sh", "-c", "echo $$ $STOKER_RUN"],
        env={"STOKER_DISABLE": "1", "PATH": os.environ["PATH"]},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert process.communicate()[0] == f"{process.pid}\n".encode()


def test_python_looks_the_same(tmp_path):
    code = "import sys; print(sorted(sys.modules), sys.path, getattr(sys.modules.get('sitecustomize'), 'MINE', None))"
    assert run(STOKER, "run", PYTHON, "-c", code).stdout == run(PYTHON, "-c", code).stdout
    script(tmp_path, "MINE = 'ran'; print('once')", "sitecustomize.py")
    own = run(STOKER, "run", PYTHON, "-c", code, env={"PYTHONPATH": tmp_path}).stdout
    assert own == run(PYTHON, "-c", code, env={"PYTHONPATH": tmp_path}).stdout
    assert own.endswith("ran\n")


def test_imports_only_itself(tmp_path, images):
    path = script(
        tmp_path,
        f"""
        import sys, torch
        print(sorted(name for name in sys.modules if not name.startswith(("_stoker", "faulthandler"))))
        list(torch.utils.data.DataLoader(range(7), 2))
        from PIL import Image
        class Files:
            __len__ = lambda self: 2
            __getitem__ = lambda self, index: Image.open("{images}/0/00.jpg").resize((9, 9)).rotate(9).tobytes()
        list(torch.utils.data.DataLoader(Files()))
        print(sorted(name for name in sys.modules if not name.startswith(("_stoker", "faulthandler"))))
        print(type(torch.__loader__), type(Image.__spec__.loader))
        """,
    )
    result, report = run_with_report(PYTHON, path)
    assert result.stdout.replace(",", "\n").split("\n") == run(PYTHON, path).stdout.replace(",", "\n").split("\n")
    assert [(it["samples"], it["partly_native_share"]) for it in report["loaders"]] == [(7, 0), (2, 1)]


@pytest.mark.parametrize("first", ["import torch; from PIL import ImageOps", "from PIL import ImageOps; import torch"])
def test_a_library_is_hooked_in_any_order_of_imports(tmp_path, images, first):
    body = f"""
        {first}
        from PIL import Image
        class Files:
            __len__ = lambda self: 2
            __getitem__ = lambda self, index: ImageOps.equalize(Image.open("{images}/0/00.jpg"))
        list(torch.utils.data.DataLoader(Files(), collate_fn=list))
        """
    report = run_with_report(PYTHON, script(tmp_path, body))[1]
    assert (report["loaders"][0]["native_share"], report["notes"]) == (1, [])


def test_an_old_pillow_is_left_alone():
    # Before version 11, `im` was a plain attribute.
    code = "from PIL import Image; del Image.Image.im; import torchvision; print(hasattr(Image.new, '__wrapped__'))"
    result, report = run_with_report(PYTHON, "-c", code)
    (note,) = report["notes"]
    assert result.stdout == "False\n" and re.fullmatch("left PIL.Image alone: .* Stoker needs 11 or later", note)


COUNT_SIGNALS = """
import os, signal, sys
signals = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGRTMIN, signal.SIGRTMAX]
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print(os.getpid(), flush=True)
while (got := signal.sigwait(signals)) != signal.SIGRTMAX:
    print(int(got), flush=True)
"""


@contextmanager
def counting_signals():
    with subprocess.Popen(
        [STOKER, "run", PYTHON, "-c", COUNT_SIGNALS], stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(send):
    with counting_signals() as (process, _):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGRTMIN):
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        process.send_signal(signal.SIGRTMAX)
        assert process.stdout.read() == b""


def test_killing_stoker_kills_the_command():
    with counting_signals() as (process, child):
        process.kill()
        wait_for(lambda: state_of(child) == "Z")
        assert process.wait() == -9


def test_closing_stdout_is_seen():
    with subprocess.Popen([STOKER, "run", "sh", "-c", "exec >&-; read line"], stdin=-1, stdout=-1) as process:
        assert process.stdout.read() == b""
        assert process.poll() is None


def test_a_terminal_with_job_control_and_a_debugger(tmp_path):
    path = script(
        tmp_path,
        """
        import os, signal, sys, time
        answer = 42
        breakpoint()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # pdb took it.
        try:
            print("terminal", all(map(os.isatty, range(3))), flush=True)
            print("read", input().upper(), flush=True)
            while True:  # Python leaves a signal that comes just before a sleep until after it.
                time.sleep(0.05)
        except KeyboardInterrupt:
            time.sleep(0.3)  # A second SIGINT would land here.
            sys.exit(5)
        """,
    )
    shell, terminal = pty.fork()
    if shell == 0:
        os.execvpe("bash", ["bash", "--norc", "-i"], {**os.environ, "LC_ALL": "C", "HISTFILE": ""})

    def type_and_expect(keys, expected):
        os.write(terminal, keys.encode())
        seen = b""
        while expected.encode() not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)

    try:
        type_and_expect(f"{STOKER} run {PYTHON} {path}\n", "(Pdb)")
        type_and_expect("p answer\n", "42")
        type_and_expect("c\n", "terminal True")
        type_and_expect("\x1a", "Stopped")
        type_and_expect("fg\nagain\n", "read AGAIN")
        type_and_expect("\x03", "stoker: ")
        type_and_expect("echo code $?\n", "code 5")
    finally:
        os.close(terminal)
        os.kill(shell, signal.SIGHUP)
        os.waitpid(shell, 0)


def test_leaves_no_files_and_survives_a_long_temporary_folder(tmp_path):
    for folder in (tmp_path / "short", tmp_path / ("long" * 40)):
        folder.mkdir()
        result = run(
            STOKER, "run", "sh", "-c", 'test -S "$STOKER_RUN/channel" && echo "$STOKER_RUN"', env={"TMPDIR": folder}
        )
        assert not os.path.exists(result.stdout.strip())
        assert not list(folder.iterdir())


def test_reports_even_with_no_loader():
    result = subprocess.run([STOKER, "run", "--report", "/dev/stdout", "false"], capture_output=True, timeout=TIMEOUT)
    cores = {"elastic": False, "lost_to_others": None}
    assert json.loads(result.stdout) == {"version": 1, "loaders": [], "regions": [], "cores": cores, "notes": []}
    assert (result.returncode, result.stderr) == (1, b"stoker: saw no PyTorch DataLoader, so no input was sped up\n")


def test_graphs_say_when_nothing_was_compiled():
    assert "saw nothing compiled by torch.compile" in run(STOKER, "run", "--graphs", "true").stderr


def test_doctor():
    lines = run(STOKER, "doctor").stdout
    for expected in ("cores", "memory", "cache", "torch", "pillow", "JPEG, PNG, WEBP", "would be sped up; each"):
        assert expected in lines
    assert "note" not in lines
    assert "portable" in run(STOKER, "doctor", "true", env={"STOKER_PORTABLE": 1}).stdout
    assert "no-such-python" in run(STOKER, "doctor", "no-such-python", check=False).stderr


def test_cores_follow_the_affinity_mask():
    one = {min(os.sched_getaffinity(0))}
    assert "cores      1 " in run(STOKER, "doctor", "true", preexec_fn=lambda: os.sched_setaffinity(0, one)).stdout


@pytest.mark.full
@pytest.mark.services
def test_cores_and_memory_follow_a_container(tmp_path):
    with tarfile.open(tmp_path / "image.tar", "w", dereference=True) as archive:
        archive.add(STOKER, "stoker")
        for library in re.findall(r"/\S+", run("ldd", STOKER).stdout):
            archive.add(library)
    image = run("docker", "import", tmp_path / "image.tar").stdout.strip()
    try:
        limits = ["--network", "none", "--cpus", "1", "--memory", "512m"]
        lines = run("docker", "run", "--rm", *limits, image, "/stoker", "doctor", check=False).stdout
    finally:
        run("docker", "rmi", image)
    assert "cores      1 " in lines
    assert "memory     512 MiB" in lines

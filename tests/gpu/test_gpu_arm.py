"""The client, built for aarch64 and run under qemu, against this machine's server."""

import sysconfig

import arm
import pytest
from support import PYTHON, ROOT, run


@pytest.mark.full
def test_an_arm_client(server, cases, tmp_path):
    arm.cargo("build", "-p", "stoker-cuda-client")
    core, folder = arm.OUTPUT / "libstoker_cuda.so", tmp_path / "libraries"
    run(PYTHON, ROOT / "packaging/cuda_libraries.py", core, folder, env={"CC": arm.COMPILER})
    headers = f"-I{sysconfig.get_path('platlib')}/nvidia/cu13/include"
    link = [f"-L{folder}", "-lstoker_cuda", f"-Wl,-rpath={folder}", "-o", tmp_path / "client"]
    run(arm.COMPILER, headers, ROOT / "tests/gpu/arm_client.c", *link)
    result = run(*arm.emulator(), tmp_path / "client", env={"STOKER_GPU_SERVER": server.address})
    assert result.stdout == "56 80 7.5 7.5\n"

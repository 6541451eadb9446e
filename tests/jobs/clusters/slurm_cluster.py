"""A real Slurm of two nodes."""

import contextlib
import os
import secrets
import subprocess

from network import Network
from support import run, wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost=cluster({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
MessageTimeout=5
ReturnToService=2
MinJobAge=20
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=DEFAULT CPUs=2 RealMemory=8000 Gres=gpu:1
NodeName=n1 NodeHostname=cluster NodeAddr={address} Port=7001
NodeName=n2 NodeHostname=cluster NodeAddr={address} Port=7002
PartitionName=main Nodes=n1,n2 Default=YES
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
PartitionName=closed Nodes=n1,n2 State=DOWN
"""


class Slurm:
    name = "slurm"
    flags = ("--engine=slurm",)
    held = ("--queue=closed", "PartitionDown")

    def __init__(self, folder):
        self.folder, self.network, self.daemons = folder, Network(folder), {}
        for name in ("state", "n1", "n2", "empty", "bin"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, address=self.network.address))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
        (folder / "cgroup.conf").write_text(f"CgroupAutomount=no\nCgroupMountpoint={folder}/empty\n")
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "bin/squeue").write_text(f'#!/bin/sh\necho >>{folder}/queries\nexec /usr/bin/squeue "$@"\n')
        (folder / "bin/squeue").chmod(0o755)
        (folder / "queries").touch()
        self.variables = {
            "SLURM_CONF": f"{folder}/slurm.conf",
            "STOKER_SLURM_STORE": f"{folder}/the store",
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
        }

    def start(self):
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self.launch(
            "munged", "munged", "-F", "-f", *(f"--{flag}={self.folder}/munge.{it}" for flag, it in files.items())
        )
        wait_for((self.folder / "munge.sock").exists)
        self.launch("slurmctld", "slurmctld", "-D")
        for node in ("n1", "n2"):
            self.launch(node, "slurmd", "-D", "-N", node)
        self.until_idle()

    def launch(self, name, *command):
        with (self.folder / f"{name}.log").open("a") as log:
            # A shell is the namespace's first process, since that one has to reap orphans.
            command, environment = ("bash", "-c", '"$@"; exit', "bash", *command), os.environ | self.variables
            self.daemons[name] = self.network.start(*command, env=environment, stdout=log, stderr=subprocess.STDOUT)

    def until_idle(self):
        def is_idle():
            for name, process in self.daemons.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()
            return self.ask("sinfo", "-h", "-p", "main", "-o", "%D %T", check=False) == "2 idle\n"

        wait_for(is_idle)

    def kill(self, name):
        process = self.daemons.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self.daemons):
            self.kill(name)
        self.network.close()

    def ask(self, program, *arguments, **options):
        return run(f"/usr/bin/{program}", *arguments, env=self.variables, **options).stdout

    def known(self, name):
        return self.ask("squeue", "-h", "--array", "--name", name).splitlines()

    def delete(self, name):
        self.ask("scancel", "--name", name)

    def public(self):
        return self.ask("scontrol", "--details", "show", "job") + self.ask("scontrol", "show", "step")

    def queries(self):
        return (self.folder / "queries").stat().st_size

    def reachable(self, url):
        return url.replace(f"//{Network.NAME}:", f"//{self.network.address}:")

    @contextlib.contextmanager
    def cut_off(self):
        self.ask("scontrol", "shutdown", "slurmctld")
        self.daemons.pop("slurmctld").wait()
        try:
            yield
        finally:
            self.launch("slurmctld", "slurmctld", "-D")

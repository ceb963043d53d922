"""A throwaway one-node Slurm cluster, whose network is its own loopback and nothing else."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "ip", "unshare", "nsenter")


def is_available():
    if os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)):
        return False
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return found


def _settings(folder):
    host = socket.gethostname().partition(".")[0]
    return {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "JobRequeue": 0,  # so a job must ask for it
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherParams": "OverMemoryKill",
        "JobAcctGatherFrequency": "task=1",
        "MaxArraySize": 3,
        "SlurmdParameters": "config_overrides",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Features=fast",
        "PartitionName": "short Nodes=ALL Default=YES State=UP Hidden=YES",
    }


@contextmanager
def cluster(folder):
    """Yields a function that starts a command inside the cluster's network."""
    file, key = folder / "slurm.conf", folder / "key"
    file.write_text("".join(f"{name}={value}\n" for name, value in _settings(folder).items()))
    key.write_bytes(os.urandom(64))
    # Slurm's address lookup finds nothing unless the machine has a second address.
    network = "ip link set lo up; ip address add 127.0.0.2/8 dev lo; exec munged -F -f "
    network += f"--socket={folder}/munge --key-file={key} --pid-file={folder}/munge.pid "
    network += f"--seed-file={folder}/munge.seed"
    with ExitStack() as stack:

        def launch(*words, output=subprocess.PIPE):
            environment = os.environ | {"SLURM_CONF": str(file)}
            process = subprocess.Popen(
                words, env=environment, stdout=output, stderr=output, text=True
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        log = stack.enter_context((folder / "daemons.log").open("w"))
        holder = launch("unshare", "--net", "sh", "-ec", network, output=log)
        wait_until((folder / "munge").exists)

        def start(*words, **options):
            return launch("nsenter", f"--net=/proc/{holder.pid}/ns/net", *words, **options)

        for daemon in ("slurmctld", "slurmd"):
            start(daemon, "-D", output=log)
        wait_until(
            lambda: start("sinfo", "--all", "--noheader", "--format=%T").stdout.read() == "idle\n"
        )
        try:
            yield start
        finally:
            start("scancel", "--me", "--signal=KILL").wait()

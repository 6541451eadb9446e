"""Finds which of a job's processes this one is."""

import json
import os
import sys
from collections import Counter

from .._errors import whole

_MOST_RANKS = 2**20
_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)

# How many loaders of each plan have compared their seeds.
_compared: Counter[str] = Counter()


def _number(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise ValueError(f"the variable {name} should be a whole number, and is {os.environ[name]!r}") from None


def _from_frameworks() -> tuple[int, int] | None:
    """Asks only those that the script has set up."""
    torch = sys.modules.get("torch.distributed")
    if torch is not None and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    jax = sys.modules.get("jax")
    if jax is not None and getattr(jax.distributed, "is_initialized", bool)():
        return jax.process_index(), jax.process_count()
    return None


def _from_tensorflow_config() -> tuple[int, int] | None:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = config.get("cluster", {}), config.get("task", {})
        if task.get("type") not in ("chief", "worker"):
            return None
        chiefs = len(cluster.get("chief", ()))
        return int(task["index"]) + chiefs * (task["type"] == "worker"), chiefs + len(cluster.get("worker", ()))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the variable TF_CONFIG can't be read: {error!r}") from None


def _from_variables() -> tuple[int, int] | None:
    # A batch script, or a shell in an allocation, is one process whatever number of tasks was reserved.
    is_step = "SLURM_JOB_ID" not in os.environ or os.environ.get("SLURM_STEP_ID", "").isdigit()
    is_step = is_step and int(os.environ.get("SLURM_STEP_ID", 0)) < 2**32 - 16
    for rank, count in _VARIABLES:
        if os.environ.get(rank) and os.environ.get(count) and (is_step or not rank.startswith("SLURM")):
            if not 0 <= _number(rank) < _number(count):
                raise ValueError(
                    f"{rank} is {os.environ[rank]}, and should be from 0 to below {count}, {os.environ[count]}"
                )
            return _number(rank), _number(count)
    return None


def ranks_of(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if world_size == 1 and rank is None:
        rank = 0
    if rank is None or world_size is None:
        found = _from_frameworks() or _from_tensorflow_config() or _from_variables()
        if found is None and world_size is not None:
            raise ValueError("world_size was given without rank, and the environment has none")
        rank = (found or (0, 1))[0] if rank is None else rank
        world_size = (found or (0, 1))[1] if world_size is None else world_size
    world_size = whole("world_size", world_size, 1, _MOST_RANKS)
    return whole(f"with a world_size of {world_size}, rank", rank, 0, world_size - 1), world_size


def check_same_seed(plan: str, seed: int) -> None:
    """Compares seeds through the store of `torch.distributed`, if there is one. No rank waits for another."""
    torch = sys.modules.get("torch.distributed")
    if torch is None or not (torch.is_available() and torch.is_initialized()):
        return
    _compared[plan] += 1
    key = f"stoker/seed/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{plan}/{_compared[plan]}"
    if (first := int(torch.distributed_c10d._get_default_store().compare_set(key, "", str(seed)))) != seed:
        raise ValueError(
            f"this rank's seed is {seed} and another's is {first}, so some samples would come twice and others never\n"
            "hint: give load() one seed on every rank; each sample still gets its own random numbers"
        )


def local_ranks() -> int:
    """How many ranks share this machine."""
    found = (name for name in ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE") if os.environ.get(name))
    return max(1, next(map(_number, found), 1))

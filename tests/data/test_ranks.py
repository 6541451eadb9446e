"""Each sample comes once an epoch across ranks."""

import itertools
import json

import pytest
from stoker import data
from streams import read
from support import PRIVATE_NETWORK, PYTHON, run, script

SHAPES = {
    "indexed": lambda shards: data.sequence(range(103)).shuffle(),
    "files": lambda shards: data.jsonl(shards).shuffle(9),
    "iterable": lambda shards: data.iterable(range(103)).shuffle(9),
    "filtered": lambda shards: data.sequence(range(150)).shuffle().filter(lambda n: n < 103, pure=True, where="local"),
    "mixed": lambda shards: data.mix([data.sequence(range(50)), data.iterable(range(50, 103))]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("remainder", ["spread", "drop", "pad", "uneven"])
def test_remainders(shape, remainder, shards):
    for ranks, size in [(1, 10), (2, 51), (3, 4), (4, 5), (7, 2), (3, 200)]:
        pipeline = SHAPES[shape](shards).batch(size)
        hands = [read(pipeline, rank=rank, world_size=ranks, remainder=remainder) for rank in range(ranks)]
        batches = [batch for hand in hands for batch in hand]
        seen = sorted(itertools.chain(*batches))
        assert remainder == "uneven" or len(set(map(len, hands))) == 1
        assert all(len(batch) == size if remainder in ("drop", "pad") else 0 < len(batch) <= size for batch in batches)
        if remainder == "drop":
            assert len(set(seen)) == len(seen) == 103 - 103 % (ranks * size)
        else:
            assert (sorted(set(seen)) if remainder == "pad" else seen) == list(range(103))
        if shape == "indexed":
            assert len(pipeline.load(rank=ranks - 1, world_size=ranks, remainder=remainder)) == len(hands[-1])


def test_with_fewer_samples_than_ranks_every_rank_still_has_a_batch():
    assert [read(data.sequence([7, 8]).batch(4), rank=rank, world_size=3) for rank in range(3)] == [[[7]], [[8]], [[7]]]


def test_a_rank_whose_whole_batch_is_skipped_keeps_in_step():
    pipeline = data.sequence(range(8)).map(lambda n: n if n not in (4, 6) else 1 / 0).batch(2)
    hands = [read(pipeline, rank=rank, world_size=2, on_error="skip") for rank in range(2)]
    assert hands == [[[0, 2], [0, 2]], [[1, 3], [5, 7]]]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RANK": "1", "WORLD_SIZE": "3"}, [1, 4]),
        ({"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "3"}, [1, 4]),
        ({"SLURM_JOB_ID": "9", "SLURM_STEP_ID": "0", "SLURM_PROCID": "1", "SLURM_NTASKS": "3"}, [1, 4]),
        ({"SLURM_JOB_ID": "9", "SLURM_PROCID": "0", "SLURM_NTASKS": "3"}, [0, 1, 2, 3, 4, 5]),
        (
            {
                "TF_CONFIG": json.dumps(
                    {"cluster": {"chief": ["a"], "worker": ["b", "c"]}, "task": {"type": "worker", "index": 0}}
                )
            },
            [1, 4],
        ),
    ],
)
def test_ranks_are_found_in_the_environment(variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert read(data.sequence(range(6))) == expected
    assert read(data.sequence(range(6)), world_size=1) == list(range(6))


def test_a_periodic_filter_starves_no_rank():
    pipeline = data.sequence(range(100)).repeat().filter(lambda n: n % 2).batch(8).take(3)
    hands = [read(pipeline, rank=rank, world_size=2, timeout=60) for rank in range(2)]
    assert [len(hand) for hand in hands] == [3, 3] and not set(hands[0][0]) & set(hands[1][0])


def test_a_loader_from_before_the_ranks_were_set_up_is_refused(monkeypatch):
    loader = data.sequence(range(6)).load()
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="before the job had its 2 ranks"):
        list(loader)


@pytest.mark.services
def test_ddp_ends_with_one_shard_and_a_filter(tmp_path, shards):
    path = script(
        tmp_path,
        """
        import sys, torch, torch.distributed as dist, torch.distributed.nn
        from stoker import data
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        seen, everyone = [], [None, None]
        for batch in data.jsonl(sys.argv[1]).shuffle().filter(lambda n: n < 33).batch(4).load(framework="torch"):
            model(batch.float()[:, None]).sum().backward()
            seen += batch.tolist()
        dist.all_gather_object(everyone, seen)
        assert sorted(everyone[0] + everyone[1]) == list(range(33))
        try:
            iter(data.sequence(range(9)).shuffle().load(seed=dist.get_rank()))
            refusal = ""
        except ValueError as error:
            refusal = str(error)
        dist.all_gather_object(everyone, refusal)
        assert "one seed on every rank" in "".join(everyone)
        del model  # Lets Gloo's threads end: see examples/jobs/pytorch_ddp.py.
        dist.destroy_process_group()
        """,
    )
    run(
        *PRIVATE_NETWORK,
        PYTHON,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        path,
        shards / "0.jsonl",
    )

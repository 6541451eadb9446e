"""A real Ray cluster of two nodes, in a network of its own."""

import tempfile

import pytest
from support import PRIVATE_NETWORK, PYTHON, run, script

SCRIPT = """
import os, random, sys, time
import numpy, ray
from ray.cluster_utils import Cluster
from stoker import data

small = {"object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False, **small})
second = cluster.add_node(num_cpus=2, **small)
cluster.wait_for_nodes()

def heavy(number):
    time.sleep(0.02)
    runtime = sys.modules["ray"]
    node = runtime.get_runtime_context().get_node_id() if os.environ.get("RAY_RAYLET_PID") else None
    return {"draw": number + random.random(), "node": node}

pipeline = data.sequence(range(400)).shuffle().map(heavy).batch(4, collate=list)
expected = [sample["draw"] for batch in pipeline.load(workers=8) for sample in batch]

draws, nodes, killed_at = [], [], None
with pipeline.load(ray=cluster.address) as loader:
    for batch in loader:
        draws += [sample["draw"] for sample in batch]
        nodes += [sample["node"] for sample in batch]
        if killed_at is None and second.node_id in nodes:
            cluster.remove_node(second, allow_graceful=False)
            killed_at = len(draws)
    assert "heavy on Ray" in loader.explain()
assert draws == expected and killed_at < 300 and nodes[-1] == cluster.head_node.node_id

with data.sequence(range(20)).map(lambda _: numpy.zeros(1 << 20)).load(ray=True) as loader:
    assert len(list(loader)) == 20 and "for Ray" in loader.explain()

size, generator = 1, numpy.random.default_rng()
sized = lambda where: data.sequence(range(6)).map(lambda _: (size, generator.random()), where=where)
with sized("ray").load(ray=True) as remote, sized("local").load() as local:
    for size in (2, 3):
        assert list(remote) == list(local)

try:
    list(data.sequence([1, 0]).map(lambda number: 1 / number, name="invert", where="ray").load(ray=True))
except data.DataError as error:
    assert (error.record, error.step) == (1, "invert") and "ZeroDivisionError" in str(error)
    print("done")
ray.shutdown()
cluster.shutdown()
"""


@pytest.mark.services
def test_placement_by_cost_and_a_killed_node(tmp_path):
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as folder:
        assert "done" in run(*PRIVATE_NETWORK, PYTHON, script(tmp_path, SCRIPT), env={"RAY_TMPDIR": folder}).stdout

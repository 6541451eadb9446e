"""The model server, with real models and a real Triton client."""

import gzip
import http.client
import json
import math
import os
import re
import select
import socket
import subprocess
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
import tritonclient.http as triton
from models import build, exported_torch, onnx_file, onnx_graph, saved_model
from services import peak_memory
from support import PYTHON, ROOT, run, wait_for
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

MAIN = ROOT / "python" / "stoker" / "_serving" / "__main__.py"
ADDRESS = {"HOST": "127.0.0.1", "PORT": "0"}
PREDICT = "/v1/models/m:predict"
INFER = "/v2/models/m/infer"
ROW = b'{"instances": [[1, 2, 3]]}'


class Replica:
    def __init__(self, process, log):
        self.process = process
        self.log = log
        wait_for(lambda: self._listening() or process.poll() is not None)
        assert self._listening(), log.read_text()
        self.port = int(self._listening()[1])

    def _listening(self):
        return re.search(r"^serving .* on 127.0.0.1:(\d+)\n", self.log.read_text(), re.MULTILINE)

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, path, body=None, headers=None):
        with self.connect() as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers or {})
            reply = connection.getresponse()
            return reply.status, json.load(reply)

    def ok(self, *request):
        status, answer = self.ask(*request)
        assert status == 200, answer
        return answer

    def refusal(self, *request, status=400):
        answer = self.ask(*request)
        assert answer[0] == status, answer
        return answer[1]["error"]

    def counts(self):
        (stats,) = self.ok("/v2/models/m/stats")["model_stats"]
        return stats["inference_count"], stats["execution_count"]

    def triton(self):
        return triton.InferenceServerClient(f"127.0.0.1:{self.port}")

    def infer(self, arrays, binary=True, **options):
        inputs = [
            triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
            for name, array in arrays.items()
        ]
        with self.triton() as client:
            return client.infer("m", inputs, **options)


@contextmanager
def serving(model, *flags, env=None):
    log = model.with_name(f"{model.name}.log")
    with log.open("w") as file:
        command = [PYTHON, MAIN, model, "--name", "m", *flags]
        process = subprocess.Popen(command, env={**os.environ, **ADDRESS, **(env or {})}, stderr=file)
    try:
        yield Replica(process, log)
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def tensorflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorflow") / "versions"
    saved_model(folder / "10")
    (folder / "9").mkdir()
    (folder / "9" / "saved_model.pb").write_text("older, and not read")
    (folder / "11").mkdir()
    with serving(folder) as replica:
        yield replica


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    with serving(exported_torch(tmp_path_factory.mktemp("torch") / "m.pt2")) as replica:
        yield replica


@pytest.fixture(scope="module")
def onnx(tmp_path_factory):
    with serving(onnx_file(tmp_path_factory.mktemp("onnx") / "m.onnx")) as replica:
        yield replica


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    graph = """
        echo (uint8[n] small, int64[n] large, bool[n] flag, string[n] text)
          => (uint8[n] small2, int64[n] large2, bool[n] flag2, string[n] text2) {
            small2 = Identity(small)
            large2 = Identity(large)
            flag2 = Identity(flag)
            text2 = Identity(text)
        }
    """
    with serving(onnx_graph(tmp_path_factory.mktemp("echo") / "m.onnx", graph)) as replica:
        yield replica


@pytest.mark.parametrize(
    ("kind", "output", "version"), [("tensorflow", "y", "10"), ("torch", "output_0", "1"), ("onnx", "y", "1")]
)
def test_each_kind_of_model_speaks_both_protocols(request, kind, output, version):
    replica = request.getfixturevalue(kind)
    rows, results = [[1, 2, 3], [0.5, 0, -1]], [[3, 5, 7], [2, 1, -1]]
    assert replica.ok(PREDICT, {"instances": rows}) == {"predictions": results}
    assert replica.ok(PREDICT, {"instances": [{"x": rows[0]}]}) == {"predictions": results[:1]}
    assert replica.ok(PREDICT, {"inputs": rows}) == {"outputs": results}
    assert replica.ok(f"/v1/models/m/versions/{version}:predict", {"inputs": {"x": rows}}) == {"outputs": results}
    (status,) = replica.ok("/v1/models/m")["model_version_status"]
    assert (status["version"], status["state"]) == (version, "AVAILABLE")
    x = replica.ok("/v1/models/m/metadata")["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"][
        "x"
    ]
    assert (x["dtype"], [size["size"] for size in x["tensor_shape"]["dim"]]) == ("DT_FLOAT", ["-1", "3"])

    with replica.triton() as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("m", version)
        assert not client.is_model_ready("other") and not client.is_model_ready("m", "9")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        metadata = client.get_model_metadata("m")
        assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
        assert metadata["outputs"] == [{"name": output, "datatype": "FP32", "shape": [-1, 3]}]
        assert client.get_inference_statistics() == client.get_inference_statistics("m")
    for binary in (True, False):
        outputs = [triton.InferRequestedOutput(output, binary)]
        result = replica.infer({"x": np.float32(rows)}, binary, outputs=outputs, request_id="7")
        assert result.as_numpy(output).tolist() == results
        assert result.get_response()["id"] == "7"
        assert ("data" in result.get_output(output)) != binary


def test_signatures_and_binary_strings(tensorflow):
    instances = [{"text": "é", "count": 1}, {"text": {"b64": "/wA="}, "count": 2}]
    assert tensorflow.ok(PREDICT, {"signature_name": "describe", "instances": instances})["predictions"] == [
        {"text": "é", "text_bytes": {"b64": "w6k="}, "total": 3},
        {"text": {"b64": "/wA="}, "text_bytes": {"b64": "/wA="}, "total": 4},
    ]
    assert "'describe'" in tensorflow.refusal(PREDICT, {"signature_name": "other", "instances": instances})


@pytest.mark.full
def test_a_torch_model_of_fixed_size_and_a_checkpoint(tmp_path):
    code = """
        import torch

        class Several(torch.nn.Module):
            def forward(self, x, times, *, shift):
                return {"sum": (x * times + shift).sum(), "parts": (x.bfloat16(), None)}

        program = torch.export.export(Several(), (torch.ones(2), 3), {"shift": torch.ones(2, dtype=torch.int64)})
        torch.export.save(program, path + "/fixed.pt2")
        torch.save(torch.nn.Linear(1, 1).state_dict(), path + "/weights.pt")
    """
    build(tmp_path, code)
    with serving(tmp_path / "fixed.pt2") as replica:
        inputs = {"x": [1, 2], "shift": [10, 20]}
        assert replica.ok(PREDICT, {"inputs": inputs}) == {"outputs": {"sum": 39, "parts_0": [1, 2]}}
        assert "shape [2], and has [1]" in replica.refusal(PREDICT, {"inputs": {**inputs, "x": [1]}})
        assert "send 'inputs'" in replica.refusal(PREDICT, {"instances": [{"x": 1, "shift": 1}] * 2})
    assert re.search("is a checkpoint .*\nhint: .*torch.export", failure_to_load(tmp_path / "weights.pt"))


def test_numbers_that_are_not_finite(onnx):
    ((nan, *infinite),) = onnx.ok(PREDICT, b'{"instances": [[NaN, Infinity, -Infinity]]}')["predictions"]
    assert math.isnan(nan) and infinite == [math.inf, -math.inf]


@pytest.mark.parametrize("binary", [True, False])
def test_other_datatypes_survive_the_trip(echo, binary):
    arrays = {
        "text": np.array(["é".encode(), b""], object),
        "small": np.uint8([0, 255]),
        "large": np.int64([2**63 - 1, -(2**63)]),
        "flag": np.array([True, False]),
    }
    result = echo.infer(arrays, binary)
    for name, array in arrays.items():
        np.testing.assert_array_equal(result.as_numpy(f"{name}2"), array, strict=True)
    chosen = echo.infer(arrays, binary, outputs=[triton.InferRequestedOutput("text2", False)])
    assert chosen.get_response()["outputs"] == [{"name": "text2", "datatype": "BYTES", "shape": [2], "data": ["é", ""]}]
    with pytest.raises(InferenceServerException, match="no output 'other'"):
        echo.infer(arrays, binary, outputs=[triton.InferRequestedOutput("other")])
    with pytest.raises(InferenceServerException, match="classification"):
        echo.infer(arrays, binary, outputs=[triton.InferRequestedOutput("small2", class_count=1)])


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_compression(onnx, encoding):
    x = np.arange(3000, dtype=np.float32).reshape(-1, 3)
    result = onnx.infer({"x": x}, request_compression_algorithm=encoding, response_compression_algorithm=encoding)
    np.testing.assert_array_equal(result.as_numpy("y"), x * 2 + 1)


def test_values_are_never_misread(echo, onnx):
    good = {"small": [1], "large": [1], "flag": [True], "text": ["a"]}
    for name, value, expected in [
        ("small", [1.5], "whole numbers"),
        ("small", [True], "whole numbers"),
        ("small", ["1"], "whole numbers"),
        ("small", [256], "0 to 255"),
        ("small", [-1], "0 to 255"),
        ("large", [2**63], "INT64"),
        ("large", [math.nan], "whole numbers"),
        ("large", 1, "shape [-1], and has []"),
        ("flag", [1], "true or false"),
        ("text", [1], "text"),
        ("text", ["\ud800"], "text"),
        ("text", [{"b64": "*"}], "base64"),
        ("text", [{"b64": 1}], "base64"),
        ("other", [1], "the model takes"),
    ]:
        error = echo.refusal(PREDICT, {"inputs": {**good, name: value}})
        assert f"input '{name}'" in error and expected in error
    assert "'large' is missing" in echo.refusal(PREDICT, {"instances": [{"small": 1}]})
    assert "an object with the keys" in echo.refusal(PREDICT, {"instances": [1]})
    for instances, expected in [
        ("[[1, 2, 3], [1, 2]]", "'x' is ragged"),
        ("[[1, 2, [3]]]", "'x' is ragged"),
        ("[[1, 2]]", "'x' should have the shape [-1, 3], and has [1, 2]"),
        ("[[1, 2, null]]", "'x' should hold numbers (FP32), and has null"),
        ("[[1, 2, 1e39]]", "too large for FP32"),
        ("[[1, 2, 1e999]]", "too large for FP32"),
        (f"[[1, 2, {10**400}]]", "too large for FP32"),
        ("[]", "at least one"),
        ("[" * 100 + "]" * 100, "at most 32 dimensions"),
        ("[" * 10**6 + "]" * 10**6, "nested too deeply"),
        ("[[1, 2, 3]", "not JSON"),
        ('[[1, 2, 3]], "inputs": 1', "exactly one"),
        ('[[1, 2, 3]], "instances": 1', "twice"),
    ]:
        assert expected in onnx.refusal(PREDICT, f'{{"instances": {instances}}}')


def test_bad_inference_requests(onnx):
    good = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}
    assert onnx.ok(INFER, {"inputs": [{**good, "data": [[1, 2, 3]]}]})["outputs"][0]["data"] == [3, 5, 7]
    for change, expected in [
        ({"datatype": "FP64"}, "datatype FP32"),
        ({"shape": [2, 3]}, "states the shape [2, 3]"),
        ({"shape": [-1, 3]}, "sizes"),
        ({"shape": "1"}, "should be a list"),
        ({"shape": [0, 2**62, 2**62], "data": []}, "too large"),
        ({"data": [[1], [2], [3]]}, "has the shape [3, 1]"),
        ({"parameters": {"binary_data_size": 12}}, "exactly one"),
    ]:
        error = onnx.refusal(INFER, {"inputs": [{**good, **change}]})
        assert "input 'x'" in error and expected in error
    assert "twice" in onnx.refusal(INFER, {"inputs": [good, good]})
    assert "'inputs' of the request" in onnx.refusal(INFER, {})
    assert "JSON object" in onnx.refusal(INFER, b"[]")
    del good["data"]
    for stated, sent, expected in [(12, 8, "8 are left"), (8, 8, "should be 12 bytes"), (12, 16, "no input")]:
        head = json.dumps({"inputs": [{**good, "parameters": {"binary_data_size": stated}}]}).encode()
        assert expected in onnx.refusal(INFER, head + bytes(sent), {"Inference-Header-Content-Length": len(head)})


def test_wrong_addresses(onnx):
    assert "has 'm'" in onnx.refusal("/v1/models/other:predict", ROW, status=404)
    assert "has version 1" in onnx.refusal("/v1/models/m/versions/2", status=404)
    assert PREDICT in onnx.refusal("/v1/models/m:classify", ROW, status=404)
    assert "takes POST" in onnx.refusal(INFER, status=405)


def test_one_connection_carries_chunks_and_survives_refusals(onnx):
    with onnx.connect() as connection:
        connection.connect()
        first = connection.sock
        for method, path, body, status in [
            ("POST", "/nowhere", ROW, 404),
            ("POST", PREDICT, b"{", 400),
            ("HEAD", "/v2/health/ready", None, 200),
            ("POST", PREDICT, iter([ROW[:5], ROW[5:]]), 200),
            ("POST", PREDICT, ROW, 200),
        ]:
            connection.request(method, path, body)
            reply = connection.getresponse()
            reply.read()
            assert (reply.status, connection.sock) == (status, first)


def test_bad_bodies(onnx):
    chunked = {"Transfer-Encoding": "chunked"}
    encoder = zlib.compressobj(1)
    inflating = b"".join(encoder.compress(bytes(2**20)) for _ in range(257)) + encoder.flush()
    for body, headers, status, expected in [
        (b"", {"Content-Length": 2**28 + 1}, 413, "256 MiB"),
        (b"10000001\r\n", chunked, 413, "256 MiB"),
        (inflating, {"Content-Encoding": "deflate"}, 413, "256 MiB"),
        (b"", {"Content-Length": -1}, 400, "whole number"),
        (b"-1\r\n", chunked, 400, "malformed"),
        (b"0\r\n\r\n", {**chunked, "Content-Length": 5}, 400, "either"),
        (ROW, {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(ROW)[:-4], {"Content-Encoding": "gzip"}, 400, "whole gzip"),
        (ROW, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
    ]:
        assert expected in onnx.refusal(PREDICT, body, headers, status=status)
    onnx.ok(PREDICT, ROW)


def slow_lookup(folder, last="y = Identity(found)"):
    """Gives 10 * id for ids below 4, after a pause in which other requests arrive, and fails on larger ids."""
    graph = f"""
        lookup (int64[n, k] id) => (float[m, k] y)
        <float[4] table = {{0, 10, 20, 30}}, int64[2] size = {{500, 500}}, float zero = {{0}}> {{
            seed = Cast<to = 1>(id)
            total = ReduceSum<keepdims = 0>(seed)
            square = Expand(total, size)
            product = MatMul(square, square)
            sum = ReduceSum<keepdims = 0>(product)
            nothing = Mul(sum, zero)
            values = Add(table, nothing)
            found = Gather(values, id)
            {last}
        }}
    """
    return onnx_graph(folder / "m.onnx", graph)


def all_at_once(replica, batches):
    with ThreadPoolExecutor(len(batches)) as pool:
        return list(pool.map(lambda ids: replica.ask(PREDICT, {"inputs": ids}), batches))


GOOD_IDS = [[[(n + row) % 4] * (1 + n % 2) for row in range(1 + n % 3)] for n in range(24)]
GOOD_ANSWERS = [(200, {"outputs": (np.array(ids) * 10).tolist()}) for ids in GOOD_IDS]


def test_requests_are_joined_and_fail_alone(tmp_path):
    with serving(slow_lookup(tmp_path), "--max-batch", "4") as replica:
        rounds = 0

        def has_joined():
            nonlocal rounds
            rounds += 1
            assert all_at_once(replica, GOOD_IDS) == GOOD_ANSWERS
            rows, runs = replica.counts()
            assert rows == rounds * sum(map(len, GOOD_IDS)) and rows <= 4 * runs
            return runs < rounds * len(GOOD_IDS)

        wait_for(has_joined)
        answers = all_at_once(replica, [ids for good in GOOD_IDS for ids in (good, [[99]])])
        assert answers[::2] == GOOD_ANSWERS
        assert all(status == 400 and "99" in answer["error"] for status, answer in answers[1::2])


@pytest.mark.parametrize("flags", [[], ["--max-batch", "1"]])
def test_requests_run_alone_unless_joining_is_asked_for(tmp_path, flags):
    with serving(slow_lookup(tmp_path), *flags) as replica:
        assert all_at_once(replica, [[[1]]] * 16) == [(200, {"outputs": [[10]]})] * 16
        assert replica.counts() == (16, 16)


def test_outputs_that_are_not_by_rows_are_not_split(tmp_path):
    with serving(slow_lookup(tmp_path, "y = Concat<axis = 0>(found, found)"), "--max-batch", "32") as replica:
        doubled = [(200, {"outputs": answer["outputs"] * 2}) for _, answer in GOOD_ANSWERS]
        assert all_at_once(replica, GOOD_IDS) == doubled


FIND = """
    kept = Greater(found, zero)
    flat = Constant<value = int64[1] {-1}>()
    mask = Reshape(kept, flat)
    doubled = Concat<axis = 0>(found, found)
"""


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (f"{FIND} y = Compress<axis = 0>(found, mask)", "the operator Compress"),
        (
            f"{FIND} n = ReduceMax(id) end = Reshape(n, flat) start = Sub(end, end) y = Slice(doubled, start, end)",
            "different names",
        ),
    ],
)
def test_a_model_that_picks_its_rows_is_never_joined(tmp_path, last, reason):
    """The counts of rows could add up by chance, as 0 + 2 does for two requests of one."""
    with serving(slow_lookup(tmp_path, last), "--max-batch", "32") as replica:
        assert re.search(f"run alone, despite --max-batch: .*{reason}", replica.log.read_text())
        answers = all_at_once(replica, [[[1]]] * 16)
        assert answers == [(200, {"outputs": [[10]]})] * 16 and replica.counts() == (16, 16)


def test_a_value_for_each_pair_of_rows_is_not_shared_out(tmp_path):
    pairs = "across = Transpose(found) y = MatMul(found, across)"
    with serving(slow_lookup(tmp_path, pairs), "--max-batch", "32") as replica:
        answers = all_at_once(replica, [[[n % 4]] for n in range(24)])
        assert answers == [(200, {"outputs": [[(n % 4 * 10) ** 2]]}) for n in range(24)]


def test_torch_and_tensorflow_models_that_pick_their_rows_are_known(tmp_path):
    code = """
        from pathlib import Path
        import torch
        import tensorflow as tf
        from stoker._serving.backends import load

        def doubt(model):
            return load(Path(model)).signature().doubt_rows()

        for is_picking in (False, True):
            class Model(torch.nn.Module):
                def forward(self, x):
                    return x[x > 0] if is_picking else x * 2

            shapes = {"x": {0: torch.export.Dim("n")}}
            torch.export.save(torch.export.export(Model(), (torch.ones(2),), dynamic_shapes=shapes), path + "/m.pt2")
            function = tf.function(lambda x: x[x > 0] if is_picking else x * 2, input_signature=[tf.TensorSpec([None])])
            tf.saved_model.save(tf.Module(), path + "/m", function)
            assert bool(doubt(path + "/m.pt2")) == bool(doubt(path + "/m")) == is_picking
    """
    build(tmp_path, code)


def test_large_json_takes_memory_that_follows_its_size(tmp_path):
    rows = 300_000
    text = ",".join(["[0.5,0.25,1.5]"] * rows)
    with serving(onnx_file(tmp_path / "m.onnx")) as replica:
        replica.ok(PREDICT, ROW)
        before = peak_memory(replica.process.pid)
        assert replica.ok(PREDICT, f'{{"instances": [{text}]}}') == {"predictions": [[2, 1.5, 4]] * rows}
        flat = {"name": "x", "datatype": "FP32", "shape": [rows, 3], "data": [0.5, 0.25, 1.5] * rows}
        assert replica.ok(INFER, {"inputs": [flat]})["outputs"][0]["data"] == [2, 1.5, 4] * rows
        for junk in ("[]", "{}"):
            replica.refusal(PREDICT, f'{{"instances": [{",".join([junk] * (len(text) // 3))}]}}')
        assert "at most 100000 keys" in replica.refusal(PREDICT, dict.fromkeys(range(200_000)), status=413)
        assert peak_memory(replica.process.pid) - before < 10 * len(text)


def test_large_requests_take_turns_and_small_ones_pass(onnx):
    body = ROW + b" " * (20 << 20)
    head = f"POST {PREDICT} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    address = ("127.0.0.1", onnx.port)
    with socket.create_connection(address, 120) as first, socket.create_connection(address, 120) as second:
        first.sendall(head)
        assert b" 100 " in first.recv(100)
        second.sendall(head)
        onnx.ok(PREDICT, ROW)
        assert select.select([second], [], [], 0.1)[0] == []
        first.sendall(body)
        assert b" 200 " in first.recv(100) and b" 100 " in second.recv(100)


def test_every_route_needs_the_replicas_token(tmp_path):
    with serving(onnx_file(tmp_path / "m.onnx"), env={"STOKER_REPLICA_TOKEN": "right"}) as replica:
        for request in [(PREDICT, ROW), ("/v2/health/ready", None), ("/v1/models/m/metadata", None)]:
            for given in (None, "Bearer wrong", "Bearer ", "Basic right", "Bearer righté"):
                assert "Bearer TOKEN" in replica.refusal(*request, given and {"Authorization": given}, status=401)
            replica.ok(*request, {"Authorization": "bearer right"})


def test_sigterm_lets_a_request_finish(tmp_path):
    with (
        serving(onnx_file(tmp_path / "m.onnx", scale=3)) as replica,
        replica.connect() as idle,
        socket.create_connection(("127.0.0.1", replica.port), timeout=120) as busy,
        busy.makefile("rb") as replies,
    ):
        idle.connect()
        busy.sendall(f"POST {PREDICT} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len(ROW)}\r\n\r\n".encode())
        assert replies.readline() == b"HTTP/1.1 100 Continue\r\n"
        replica.process.terminate()
        wait_for(lambda: "stopping" in replica.log.read_text())
        busy.sendall(ROW)
        assert replies.read().endswith(b'Connection: close\r\n\r\n{"predictions":[[4.0,7.0,10.0]]}')
        assert replica.process.wait(120) == 0


def test_the_server_needs_no_stoker_and_shadows_nothing(tmp_path):
    (tmp_path / "stoker.py").write_text("raise SystemExit('imported stoker')")
    (tmp_path / "model.py").write_text("WHOSE = 'the user'")
    (tmp_path / "onnxruntime.py").write_text("import model\nraise ValueError(model.WHOSE)")
    assert failure_to_load(onnx_file(tmp_path / "m.onnx"), env={"PYTHONPATH": tmp_path}).endswith("the user\n")


def failure_to_load(path, flags=(), env=None):
    result = run(PYTHON, *flags, MAIN, path, "--name", "m", env={**ADDRESS, **(env or {})}, check=False)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert re.search(rf"^error: {re.escape(str(path))} .*\n(hint: .*\n)?\Z", result.stderr, re.MULTILINE), result.stderr
    return result.stderr


def test_models_that_cannot_load(tmp_path):
    assert "does not exist" in failure_to_load(tmp_path / "missing.onnx")
    assert "no saved_model.pb" in failure_to_load(tmp_path)
    for name, expected in [("notes.txt", "not a model"), ("damaged.onnx", "can't be loaded")]:
        (tmp_path / name).write_text("words")
        assert expected in failure_to_load(tmp_path / name)
    for member, expected in [
        ("model.weights.h5", "Keras"),
        ("m/constants.pkl", "TorchScript"),
        ("m/data.pkl", "checkpoint"),
    ]:
        with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
            archive.writestr(member, "")
        assert expected in failure_to_load(tmp_path / "m.zip")
    model = onnx_file(tmp_path / "m.onnx")
    assert "needs numpy" in failure_to_load(model, flags=["-S", "-E"])
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['onnxruntime'] = None")
    assert "needs onnxruntime" in failure_to_load(model, env={"PYTHONPATH": tmp_path})


def test_onnx_keeps_to_the_replicas_cores_on_a_larger_machine(tmp_path):
    probe = """
import os, sys, onnxruntime
from stoker._serving.backends import onnx_file
os.cpu_count, os.sched_getaffinity, sessions, stock = lambda: 64, lambda _: range(8), [], onnxruntime.InferenceSession
onnxruntime.InferenceSession = lambda *arguments: sessions.append(stock(*arguments)) or sessions[-1]
for os.environ["OMP_NUM_THREADS"] in ("3", "16", "4,2"):
    onnx_file.load(sys.argv[1])
print(*(session.get_session_options().intra_op_num_threads for session in sessions))
"""
    assert run(PYTHON, "-c", probe, onnx_file(tmp_path / "m.onnx")).stdout == "3 8 8\n"

from support import PYTHON, ROOT, run


def test_the_demo_gives_equal_losses(tmp_path):
    output = run(PYTHON, ROOT / "examples/demo.py", "--images", 64, "--epochs", 2, cwd=tmp_path).stdout
    assert "The losses are equal" in output
    assert "times as fast" in output

"""A training step on fake CUDA tensors, which need a process of their own."""

import json
import subprocess
import sys
from pathlib import Path


def test_a_step_never_waits_and_issues_few_operations():
    output = subprocess.check_output([sys.executable, "-m", "tests.gpu.fake_step"], cwd=Path(__file__).parents[2])
    counts = json.loads(output)
    assert len(counts) == 6 and all(each["aten"] < 550 and each["prednext"] <= 200 for each in counts.values())
    assert counts["SimSiam"]["aten"] < 460
    # 23 BatchNorms meet the next clips, the views and the gradient; three heads the last two; and the logged losses.
    assert counts["SimSiam on 8 ranks"]["c10d"] == 23 * 3 + 3 * 2 + 1

from itertools import count, islice, pairwise, product

import numpy as np
import pytest

from prednext_lightning.deploy.segments import Window, stretches


def windows(shares):
    return (Window(number, number + 1, each) for number, each in enumerate(shares))


@pytest.mark.parametrize("seed", range(10))
def test_the_stretches_are_the_best_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    shares, steadiness = rng.dirichlet([0.5] * 3, 7), rng.uniform(0, 0.6)

    def score(labels):
        return shares[range(7), labels].sum() - steadiness * sum(a != b for a, b in pairwise(labels))

    found = list(stretches(windows(shares), steadiness))
    labels = [each.label for each in found for _ in range(int(each.end - each.start))]
    assert labels == list(max(product(range(3), repeat=7), key=score))
    for start, end, label, confidence in found:
        assert confidence == pytest.approx(shares[int(start) : int(end), label].mean())


def test_an_endless_stream_gives_stretches_as_they_end():
    endless = windows(np.eye(3)[number // 5 % 3] for number in count())
    assert list(islice(stretches(endless, 0.5), 3)) == [(0, 5, 0, 1), (5, 10, 1, 1), (10, 15, 2, 1)]


def test_no_stretch_spans_a_gap():
    parts = [Window(0, 1, np.array([1.0, 0])), Window(3, 4, np.array([1.0, 0]))]
    assert list(stretches(parts, 9)) == [(0, 1, 0, 1), (3, 4, 0, 1)]

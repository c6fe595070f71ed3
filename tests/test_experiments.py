"""Each experiment's conclusion, at a small size."""

import pytest

from experiments import report
from experiments.__main__ import all_experiments, run


@pytest.fixture
def numbers(request, monkeypatch, tmp_path):
    """Run the experiment that the test is named after, and check that it saved its figure."""
    name = request.node.name.removeprefix("test_")
    monkeypatch.setattr(report, "FOLDER", tmp_path)
    numbers = all_experiments()[name].main(small=True)
    assert (tmp_path / f"{name}.png").exists()
    return numbers


def test_the_command_lists_experiments_and_refuses_others(capsys):
    run([])
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert "regularization" in listed
    assert "report" not in listed
    with pytest.raises(SystemExit):
        run(["report"])


def test_regularization(numbers):
    line, interpolation, ridge = numbers.values()
    assert interpolation["training error"] < 1e-3
    assert interpolation["largest value"] > 5
    assert ridge["true error"] < line["true error"] / 2


def test_feature_map(numbers):
    assert numbers["Gram matrix less the features' products"] < 1e-12
    assert numbers["accuracy of the linear SVM"] < 0.75
    assert numbers["accuracy of the quadratic SVM"] == 1
    assert numbers["gap along it"] > 0


def test_nonlinear_cca(numbers):
    assert abs(numbers["linear CCA"]["held out"]) < 0.25
    assert numbers["kernel CCA"]["held out"] > 0.9


def test_cca_consistency(numbers):
    inner, error = numbers["inner product"], numbers["L² error"]
    for slow in ("1/6", "1/4"):
        assert inner[slow][50] < inner[slow][800] <= 1
        assert inner[slow][800] > 0.95
        assert error[slow][800] < error[slow][50]
    assert error["2"][800] > error["1/4"][800]


def test_covariance_rate(numbers):
    assert numbers["slope"] == pytest.approx(-0.5, abs=0.1)


def test_conditional_independence(numbers):
    assert numbers[0.0]["ratio"] > 0.9
    assert numbers[0.8]["ratio"] < 0.6


@pytest.mark.thorough
def test_causal_discovery(numbers):
    ours, theirs = numbers["jkm"], numbers["causal-learn KCI"]
    assert ours["missing"] == ours["extra"] == 0
    assert ours["edges wrong"] <= theirs["edges wrong"]


def test_dimension_reduction(numbers):
    errors = numbers["mean"]["corner"]
    assert errors["KDR"] < min(errors["SIR"], errors["SAVE"])
    assert numbers["wine"]["gKDR"] > 0.9


@pytest.mark.thorough
def test_size(numbers):
    assert len(numbers) == 5
    assert all(max(rates) <= 20 for rates in numbers.values())

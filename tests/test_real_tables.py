import pytest

from experiments import real_tables, report


@pytest.mark.thorough
def test_a_real_table_is_neither_refused_nor_wrong(monkeypatch, tmp_path):
    monkeypatch.setattr(report, "FOLDER", tmp_path)
    numbers = real_tables.main(small=True)
    assert not numbers["refusals"]
    for method, worst in numbers["worst"].items():
        assert worst["float64"] <= (1e-4 if method == "svm" else 1e-5)
        assert worst["float32"] <= 1e-2
    assert (tmp_path / "real_tables.png").exists()

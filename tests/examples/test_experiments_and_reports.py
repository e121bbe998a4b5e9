import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/experiments_and_reports.py"


def test_the_example_finds_the_fault_and_moves_the_baseline(tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"](tmp_path)
    printed = capsys.readouterr().out
    assert "fast/bookings is worse than first/bookings" in printed
    assert "A call to get_fare_rules is newly missed in 10 of 30 cases." in printed
    assert "The baseline is now fixed/bookings." in printed
    written = sorted(path.name for path in (tmp_path / "reports").iterdir())
    assert written == ["comparison.html", "fast.html", "junit.xml", "summary.md"]

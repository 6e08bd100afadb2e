import pytest
from typer.testing import CliRunner

from occamjax.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process and in a scratch folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def invoke(*words, code=0):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def loans(tmp_path):
    """200 rows. A loan is repaid when its rate is at most 6.5, but for 5 rows."""
    lines = ["rate,branch,Repaid"]
    for row in range(200):
        repaid = (row % 12 <= 6) != (row % 40 == 3)
        lines.append(f"{row % 12}.5,{'north' if row % 5 else 'south'},{'yes' if repaid else 'no'}")
    path = tmp_path / "loans.csv"
    path.write_text("\n".join(lines) + "\n")
    return path

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from herder.core.recipe.load import load_recipe


def test_llama_3s_points_give_its_law(herder, shared):
    table = shared / "data/scaling/llama3-isoflops.csv"
    found = herder("scaling", "fit", table, "--budget", "3.8e25", "--out", "law", fit={"resamples": 20})
    assert found["alpha"] == pytest.approx(0.537, abs=0.005) and found["tokens"] == pytest.approx(16.1e12, abs=0.5e12)
    assert 6 * found["params"] * found["tokens"] == pytest.approx(3.8e25) and "16.1T" in found["printed"]
    pasted = load_recipe("law/settings.yaml").pretrain
    assert 6 * pasted.model.parameters(0) * pasted.initial.tokens == pytest.approx(3.8e25, rel=0.02)
    assert "IsoFLOP curves" in "".join(ElementTree.parse("law/law.svg").getroot().itertext())


@pytest.mark.parametrize(("dropped", "exponent"), [(0, 0.565), (5, 0.514)])
def test_chinchillas_runs_give_the_replications_exponents(herder, shared, dropped, exponent):
    table = shared / "data/scaling/chinchilla.csv"
    found = herder("scaling", "fit", table, "--drop-highest", dropped, fit={"resamples": 0})
    assert found["method"] == "parametric" and found["params_exponent"] == pytest.approx(exponent, abs=0.01)
    assert found["counts"]["kept"] == 245 - dropped


def test_a_spreadsheets_table_is_fitted_and_drawn_without_torch(tmp_path):
    name = "<b>$x^$ & 名"
    rows = [(10**n, 10**m, 2 + 30 / 10 ** (n / 4) + 30 / 10 ** (m / 4)) for n in (6, 7, 8) for m in (8, 9, 10)]
    lines = (f"{n};{d};{loss};{loss / 2};{100 / loss:.1f}%".replace(".", ",") for n, d, loss in rows)
    (tmp_path / "runs.csv").write_text(
        "\r\n".join([f"Parameters;Tokens;Loss;{name} NLL;{name} accuracy", *lines]), "utf-8-sig"
    )
    code = "import sys; from herder.cli.main import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    words = ["scaling", "fit", "runs.csv", "--out=law", "--set=scaling.fit.resamples=3"]
    done = subprocess.run(
        [sys.executable, "-P", "-c", code, *words], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0 and "/ params^0.2500" in done.stdout and "Warning" not in done.stderr
    assert name.replace(" ", "_") in ElementTree.parse(tmp_path / "law/benchmarks.svg").getroot().itertext()


def test_mistakes_are_messages(herder):
    Path("runs.csv").write_text("flops,tokens,loss\n1e18,1e9,2\n1e18,2e9,oops\n")
    herder("scaling", "fit", "runs.csv", fails='runs.csv, line 3: loss should be a number, and is "oops"')
    herder("scaling", "fit", "runs.csv", "--budget", "lots", fails="scaling.budget")
    herder("scaling", "fit", "runs.csv", "--out=.", fails="would replace their own input")
    herder("scaling", "fit", ".", fails="not the output of `herder scaling sweep`")

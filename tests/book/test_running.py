import json
import re
import shlex
import subprocess
import sys
from html import escape

import nbformat
import pandas as pd
import pytest
from simulation import sparse_table

import shrinkage as sk
from shrinkage.errors import ChapterError
from shrinkage_book.pages import sources
from shrinkage_book.runner import execution, fingerprints
from shrinkage_book.runner.running import FILES

RESPONSE, DOSE = 'Yield "$x_1$" <b>{kg}', "=dose <script>alert(1)</script> `$\\bad$`"
X1 = ["report", "-p", "data", "trial.csv", "-p", "response", "x1"]


@pytest.fixture
def options(trial, tmp_path):
    table = trial.rename(columns={"y": RESPONSE, "dose": DOSE}).assign(plot_id=range(120))
    table["farm"] = "<i>" + table["farm"]
    table.to_csv(tmp_path / "trial.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    return ["-p", "data", "trial.csv", "-p", "response", RESPONSE, "-p", "group", "farm"]


def visible_text(page):
    return re.sub(r"<[^>]*>", " ", re.sub(r"(?s)<(style|details|pre).*?</\1>", "", page))


@pytest.mark.parametrize("chapter", ["half_student_t", "body_fat", "horseshoe", "selection"])
def test_report_on_a_users_table(cli, options, chapter, tmp_path):
    brief = [
        "-p",
        "draws",
        300,
        "-p",
        "folds",
        3,
        *["-p", "resamples", 5] * (chapter == "body_fat"),
    ]
    assert cli("run", chapter, *options, *brief, "--out", "out")[0] == 0
    out = tmp_path / "out"
    assert {path.name for path in out.iterdir()} == {*FILES, "figures", "held_out.csv"} | (
        {"submodel.nc"} if chapter == "selection" else set()
    )
    assert (out / "figures/effects.pdf").read_bytes().startswith(b"%PDF")
    summary = pd.read_csv(out / "summary.csv", index_col=0)
    assert summary.loc[f"beta[{DOSE}]", "mean"] == pytest.approx(3, abs=0.3)
    pd.testing.assert_frame_equal(sk.load(out / "fit.nc").summary(), summary)
    record = json.loads((out / "run.json").read_text("utf-8"))
    assert (record["seed"], record["data_sha256"]) == (
        1,
        fingerprints.file_hash(tmp_path / "trial.csv"),
    )

    page = (out / "report.html").read_text("utf-8")
    assert escape(DOSE) in page
    assert "data = &#39;trial.csv&#39;\n" in page
    assert "draws = 300\n" in page
    assert not re.search(r'<script|<b>|<i>|(src|href)="(?!data:)|Warning', page)
    assert re.search(r"plot_id\s+an identifier", visible_text(page))
    assert not re.search(
        r"(?i)\b(men|abdomen|schools?|body fat|simulat\w+ data|radon)\b", visible_text(page)
    )
    assert execution.unfinished(nbformat.read(out / "report.ipynb", 4)) is None


def test_figures_stay_small_with_many_predictors(cli, tmp_path):
    sparse_table(30, 300, nonzero=2, seed=1)[0].to_parquet(tmp_path / "wide.parquet")
    words = ["-p", "data", "wide.parquet", "-p", "response", "y", "-p", "folds", 2]
    assert cli("run", "body_fat", *words)[0] == 0
    page = (tmp_path / "results/report.html").read_text("utf-8")
    assert "The 15 largest of 300 are shown" in page
    assert "too many coefficients" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["horsesho"], "nearest is 'horseshoe'"),
        (["horseshoe", "-p", "sed", "7"], "nearest is 'seed'"),
        (["horseshoe", "-p", "draws", "many"], "draws must be a whole number, not 'many'"),
        (["horseshoe", "-p", "a", "-1"], "a must be above 0"),
        (["horseshoe", "-p", "seed"], "requires 2 arguments"),
        (["horseshoe", "-p", "seed", "1", "-p", "seed", "2"], "seed is set twice"),
        (["report", "-p", "data", "trial.csv", "-p", "response", "x1 ~ sol"], "nearest is 'soil'"),
        ([*X1, "-p", "draws", "1e9"], "limit"),
        ([*X1, "-p", "max_draws", "200"], "(Here: -p max_draws.)"),
        ([*X1, "-p", "keep", "x2"], "unless select is set"),
        ([*X1, "-p", "by", "frm"], "nearest is 'farm'"),
        (["nowhere.ipynb"], "no notebook nowhere.ipynb"),
        (["horseshoe", "-p", "response", "y"], "Name that table as data"),
        (["horseshoe", "-p", "data", "nowhere.csv", "-p", "response", "y"], "no such file"),
        (["horseshoe", "-p", "data", "trial.csv"], "Name the column to explain"),
        (["horseshoe", "-p", "data", "trial.csv", "-p", "response", "X1"], "nearest is 'x1'"),
        (["horseshoe", "-p", "data", "trial.csv", "-p", "response", "soil"], "'soil'"),
        (["horseshoe", "-p", "data", "trial.csv", "-p", "men", "50"], "cannot go with data"),
        (["half_student_t", "-p", "data", "trial.csv", "-p", "response", "x1"], "as group"),
    ],
)
def test_refusals_come_before_any_kernel(cli, options, words, message, monkeypatch, tmp_path):
    monkeypatch.delattr(execution, "execute")
    code, printed = cli("run", *words)
    assert code == 2
    assert message in printed
    assert not (tmp_path / "results").exists()


def test_a_failed_run_leaves_earlier_results(cli, options, contents, monkeypatch, tmp_path):
    def fail(path, values, name, folder, out):
        (out / "summary.csv").write_text("half")
        raise ChapterError("stopped")

    (tmp_path / "results").mkdir()
    for name in FILES:
        (tmp_path / "results" / name).write_text('{"fingerprint": "earlier"}')
    before = contents(tmp_path)
    monkeypatch.setattr(execution, "execute", fail)
    assert cli("run", "horseshoe", *options)[0] == 1
    assert contents(tmp_path) == before


def test_a_users_own_file_is_not_overwritten(cli, options, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    assert "would overwrite your summary.csv" in cli("run", "horseshoe", *options, "--out", ".")[1]
    assert (tmp_path / "summary.csv").read_text("utf-8") == "mine"


def test_list_shows_every_chapter(cli):
    printed = cli("list")[1]
    assert all(f"{name}: " in printed for name in sources.chapters())
    assert "seed: int = 1" in printed


def test_help_imports_nothing_heavy():
    script = "import sys, shrinkage_book.cli as cli; cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "build" in loaded
    assert not {"numpy", "pandas", "nbformat"} & set(loaded)


def test_the_commands_of_the_walk_through(cli, tmp_path):
    page = (sources.ROOT / "book/your_own_data.md").read_text("utf-8")
    for language, block in re.findall(r"(?s)```(sh|python)\n(.*?)```", page):
        lines = map(shlex.split, block.replace("\\\n", "").splitlines())
        for program, *words in lines if language == "sh" else [["python", "-c", block]]:
            if program == "python":
                subprocess.run([sys.executable, *words], check=True)
            elif program == "shrinkage":
                brief = [] if words[0] == "predict" else ["-p", "folds", 2, "-p", "remedies", "no"]
                assert cli(*words, *brief)[0] == 0
    summary = pd.read_csv(tmp_path / "results/summary.csv", index_col=0)
    assert summary.loc["beta[floor]", "upper"] < 0

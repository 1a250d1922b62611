import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from shrinkage.errors import ChapterError
from shrinkage_book.pages import sources
from shrinkage_book.runner import execution, running
from shrinkage_book.runner.kernels import Kernel
from shrinkage_book.runner.running import FILES

RESPONSE, DOSE = 'Yield "$x_1$" <b>{kg}', "=dose <script>alert(1)</script> `$\\bad$`"
X1 = ["report", "-p", "data", "trial.csv", "-p", "response", "x1"]


@pytest.fixture
def options(trial, tmp_path):
    table = trial.rename(columns={"y": RESPONSE, "dose": DOSE}).assign(plot_id=range(120))
    table["farm"] = "<i>" + table["farm"]
    table.to_csv(tmp_path / "trial.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    return ["-p", "data", "trial.csv", "-p", "response", RESPONSE, "-p", "group", "farm"]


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
        ([*X1, "-p", "weights", "x2"], "has no weights"),
        ([*X1, "-p", "likelihood", "ordinal"], "has no ordinal"),
        ([*X1, "-p", "likelihood", "zero_inflated_poisson"], "has no zero-inflated"),
        ([*X1[:-1], "Surv(x1, x2) ~ soil"], "has no survival"),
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


def test_a_refused_table_leaves_no_kernel_and_no_folder(cli, monkeypatch, tmp_path):
    started = []
    start = Kernel.start

    def watched(kernel):
        start(kernel)
        started.append(kernel.provisioner.process)

    monkeypatch.setattr(Kernel, "start", watched)
    assert cli("report", "absent.csv", "y")[0] == 2
    assert [process.poll() is None for process in started] == [False]
    assert not (tmp_path / "results").exists()


def test_a_failed_run_leaves_earlier_results(cli, options, contents, monkeypatch, tmp_path):
    def fail(kernel, values, name):
        (kernel.out / "summary.csv").write_text("half")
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


def test_an_option_for_a_model_that_we_lack_says_so(cli):
    code, printed = cli("report", "t.csv", "y", "--weights", "w")
    assert code == 2
    assert "shrinkage has no weights" in printed


def test_list_shows_every_chapter(cli):
    printed = cli("list")[1]
    assert all(f"{name}: " in printed for name in sources.chapters())
    assert "seed: int = 1" in printed


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_prints_no_traceback_though_it_breaks_an_import():
    script = """
import signal, sys
from shrinkage_book import cli

def run(*_):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("as a compiled module does")

signal.signal(signal.SIGINT, signal.default_int_handler)
cli._run = run
sys.exit(cli.main())
"""
    words = [sys.executable, "-c", script, "report", "t.csv", "y"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 130
    assert done.stderr == "shrinkage: interrupted; earlier results are as they were.\n"


def test_help_imports_nothing_heavy():
    script = "import sys, shrinkage_book.cli as cli; cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "build" in loaded
    assert not {"numpy", "pandas", "nbformat"} & set(loaded)


def test_the_commands_of_the_walk_through(cli, monkeypatch, tmp_path):
    page = (sources.ROOT / "book/your_own_data.md").read_text("utf-8")
    for language, block in re.findall(r"(?s)```(sh|python)\n(.*?)```", page):
        lines = map(shlex.split, block.replace("\\\n", "").splitlines())
        for program, *words in lines if language == "sh" else [["python", "-c", block]]:
            if program == "python":
                subprocess.run([sys.executable, *words], check=True)
            elif program == "shrinkage" and words[0] == "run":
                with monkeypatch.context() as patch:  # the chapters' reports have their own tests
                    patch.setattr(running, "run", lambda request, out: {"results": None})
                    assert cli(*words)[0] == 0
            elif program == "shrinkage":
                brief = [] if words[0] == "predict" else ["-p", "folds", 2, "-p", "remedies", "no"]
                assert cli(*words, *brief)[0] == 0
    summary = pd.read_csv(tmp_path / "results/summary.csv", index_col=0)
    assert summary.loc["beta[floor]", "upper"] < 0

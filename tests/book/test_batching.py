import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

import shrinkage as sk
from shrinkage_book.pages import sources
from shrinkage_book.runner import running
from shrinkage_book.runner.plan import read_plan
from shrinkage_book.runner.request import resolve, with_table

PLAN = """
runs:
  - {name: first, chapter: ../mine.ipynb}
  - {name: broken, data: trial.csv, response: <b>yy}
  - {name: last, chapter: ../mine.ipynb}
"""


@pytest.fixture
def plan(trial, tmp_path):
    (tmp_path / "study").mkdir()
    trial.to_csv(tmp_path / "study/trial.csv", index=False)
    (tmp_path / "study/runs.yml").write_text(PLAN)
    return tmp_path / "study/runs.yml"


def test_carries_on_past_a_failure_and_resumes_after_a_kill(cli, plan, notebook, tmp_path):
    notebook()
    script = "from shrinkage_book.cli import main; main()"
    command = [sys.executable, "-c", script, "batch", plan, "--jobs", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert "first: done" in process.stdout.readline()
        process.kill()
    first = tmp_path / "results/first/report.html"
    written = first.stat().st_mtime_ns
    code, printed = cli("batch", plan)
    assert code == 1
    assert "1 of 3 runs failed" in printed
    assert first.stat().st_mtime_ns == written
    page = (tmp_path / "results/index.html").read_text("utf-8")
    assert all(f'href="{name}/report.html"' in page for name in ("first", "last"))
    assert "no column &#39;&lt;b&gt;yy" in page

    plan.write_text(PLAN.split("  - {name: broken")[0])
    assert cli("batch", plan)[0] == 0


def test_a_changed_table_makes_a_run_stale(plan):
    def fingerprint():
        request = resolve("report", {"data": "trial.csv", "response": "y"}, plan.parent)
        return running._record(with_table(request))["fingerprint"]

    before = fingerprint()
    assert fingerprint() == before
    table = plan.with_name("trial.csv")
    table.write_text("".join(table.read_text("utf-8").splitlines(keepends=True)[:-1]))
    assert fingerprint() != before


def test_on_a_dask_cluster(cli, plan, notebook, tmp_path):
    notebook("print(6 * seed)", parameters="seed = 1")
    plan.write_text("- {name: one, chapter: ../mine.ipynb, seed: 1111}", "utf-8")
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert cli("batch", plan, "--scheduler", cluster.scheduler_address)[0] == 0
        with Client(cluster) as client:
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert "6666" in (tmp_path / "results/one/report.ipynb").read_text("utf-8")


def test_the_example_is_valid():
    example = sources.ROOT / "examples/runs.yml"
    requests = [
        with_table(resolve(each.pop("chapter"), each, example.parent))
        for each in read_plan(example).values()
    ]
    assert [each.values["likelihood"] for each in requests] == [None, None, "normal", "student_t"]


def test_a_grid_crosses_its_lists_and_names_stay_inside_the_folder(plan):
    plan.write_text("- {name: ../up, response: no, grid: {chapter: [a, b], seed: [1, 2, 3]}}")
    runs = read_plan(plan)
    assert len(runs) == 6
    assert all(name.startswith("up-") and each["response"] == "no" for name, each in runs.items())


def test_merged_settings_can_be_overridden(plan):
    plan.write_text("- &a {name: a, chapter: c, seed: 1}\n- {<<: *a, name: b, seed: 2}", "utf-8")
    assert read_plan(plan)["b"] == {"chapter": "c", "seed": "2"}


def test_a_damaged_run_is_made_again(cli, notebook, tmp_path):
    notebook("open('runs.log', 'a').write('x')")
    (tmp_path / "runs.yml").write_text("- {name: one, chapter: mine.ipynb}", "utf-8")
    assert [cli("batch", "runs.yml")[0] for _ in range(2)] == [0, 0]
    for runs, name in enumerate(["report.ipynb", "run.json"], start=2):
        path = tmp_path / "results/one" / name
        path.write_bytes(path.read_bytes()[:50])
        assert cli("batch", "runs.yml")[0] == 0
        assert (tmp_path / "runs.log").stat().st_size == runs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run: []", "nearest is 'runs'"),
        ("runs: [{seed: 1}]", "needs one chapter"),
        ("grid: {seed: 1}", "must be a list"),
        ("runs: [", "Cannot read"),
        ("- chapter: a\n  seed: 1\n  seed: 2", "seed is set twice, again on line 3"),
        ("- {chapter: a, seed: 1, parameters: {seed: 2}}", "sets seed twice"),
        ("[{name: a, chapter: b}, {name: A, chapter: c}]", "both called 'a'"),
        (f"grid: { {key: list(range(10)) for key in 'abcde'} }", "limit of 10,000"),
    ],
)
def test_bad_files_are_named(plan, text, message):
    plan.write_text(text)
    with pytest.raises(sk.InputError, match=message):
        read_plan(plan)

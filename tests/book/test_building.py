"""The build's promises, on a book of one tiny chapter."""

import shutil
import subprocess
import sys

import nbformat
import pytest
from marks import thorough_but
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from shrinkage_book.pages import sources
from shrinkage_book.runner import fingerprints


@pytest.fixture
def write(tmp_path):
    (tmp_path / "book/reports").mkdir(parents=True)
    (tmp_path / "book/index.md").write_text("# Tiny\n")
    (tmp_path / "_config.yml").write_text(
        "execute: {execute_notebooks: 'off'}\nonly_build_toc_files: true\n"
    )
    (tmp_path / "_toc.yml").write_text(
        "format: jb-book\nroot: book/index\nparts:\n- chapters:\n  - file: book/one\n"
    )

    def chapter(code="print(seed)", prose="# One"):
        cells = [
            new_markdown_cell(prose, id="a"),
            new_code_cell("seed: int = 1  # Seed.", id="b", metadata={"tags": ["parameters"]}),
            new_code_cell(code, id="c"),
            new_code_cell("print('end')", id="d"),
        ]
        language = {"name": "python3", "display_name": "Python", "language": "python"}
        nbformat.write(
            new_notebook(cells=cells, metadata={"kernelspec": language}),
            tmp_path / "book/one.ipynb",
        )

    chapter()
    return chapter


def test_only_changes_run_and_only_defaults_are_kept(cli, write, contents, tmp_path, monkeypatch):
    decoy = tmp_path / "other/kernels/python3"
    decoy.mkdir(parents=True)
    (decoy / "kernel.json").write_text(
        '{"argv": ["false"], "display_name": "", "language": "python"}'
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "other"))
    assert "one: ran" in cli("build")[1]
    assert nbformat.read(tmp_path / "book/one.ipynb", 4).cells[2].outputs[0].text == "1\n"
    assert "one: unchanged\nsite: unchanged" in cli("build")[1]

    write(prose="# Reworded")
    assert "one: unchanged" in cli("build")[1]
    assert "Reworded" in (tmp_path / "_build/html/book/one.html").read_text("utf-8")

    before = contents(tmp_path / "book")
    assert "one: ran" in cli("build", "-p", "seed", "4321")[1]
    assert "4321" in (tmp_path / "_build/html/book/one.html").read_text("utf-8")
    assert contents(tmp_path / "book") == before


def test_check_fails_for_changed_code_alone(cli, write, tmp_path):
    assert cli("build", "--check")[0] == 1
    assert cli("build")[0] == 0
    path = tmp_path / "book/one.ipynb"
    built = path.read_bytes()
    path.write_bytes(built.replace(b"(seed)", b"( seed )  # why").replace(b"\n", b"\r\n"))
    assert cli("build", "--check")[0] == 0
    path.write_bytes(built.replace(b"(seed)", b"(seed + 1)"))
    code, printed = cli("build", "--check")
    assert code == 1
    assert "one are stale" in printed


def test_no_failure_touches_the_last_good_site(cli, write, contents, tmp_path):
    assert cli("build")[0] == 0
    site = contents(tmp_path / "_build/html")
    for change, message in [
        ({"code": "1 / 0"}, "one stopped in cell 3 (1 / 0): ZeroDivisionError"),
        ({"code": "import os; os._exit(1)"}, "one stopped in cell 3 (import os"),
        ({"code": "raise SystemExit(0)"}, "one stopped in cell 3 (raise SystemExit(0))"),
        ({"prose": "# One\n[gone](nowhere.md)"}, "nowhere.md"),
    ]:
        write(**change)
        notebooks = contents(tmp_path / "book")
        code, printed = cli("build")
        assert code == 1
        assert message in printed
        assert (contents(tmp_path / "_build/html"), contents(tmp_path / "book")) == (
            site,
            notebooks,
        )


@pytest.mark.parametrize(
    ("code", "stale"),
    thorough_but(
        [0, 6],
        [
            ("sk.fit", {"families.py"}),
            ("sk.select", {"families.py", "selection/paths.py"}),
            ("def later():\n    from shrinkage.toolkit import rmse", {"families.py"}),
            ("import shrinkage.reading.text\nshrinkage.fit", {"families.py", "reading/cells.py"}),
            ("getattr(sk, name)", {"families.py", "selection/paths.py", "reading/cells.py"}),
            ("%time sk.fit", {"families.py", "selection/paths.py", "reading/cells.py"}),
            ("if TYPE_CHECKING:\n    from shrinkage import Selection", set()),
        ],
    ),
)
def test_a_chapter_goes_stale_only_with_code_that_it_uses(tmp_path, monkeypatch, code, stale):
    library = tmp_path / "shrinkage"
    shutil.copytree(sources.LIBRARY, library, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(sources, "PACKAGE", tmp_path / "shrinkage_book")
    monkeypatch.setattr(fingerprints, "REPORT_CODE", [library])
    cells = ["import shrinkage as sk", code]
    for name in ["families.py", "selection/paths.py", "reading/cells.py"]:
        before = fingerprints.of_notebook(cells, {})
        with (library / name).open("a") as module:
            module.write("CHANGED = True\n")
        assert (fingerprints.of_notebook(cells, {}) != before) == (name in stale)


def test_every_module_that_a_run_loads_is_in_its_fingerprint():
    code = """
import sys
import shrinkage as sk
from shrinkage_book.pages.chapter import start
sk.fit(sk.datasets.sleepstudy(), "Reaction ~ Days", seed=1).summary()
print(*(name for name in sys.modules if name.startswith("shrinkage")))
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"shrinkage.fitting"} < set(loaded) <= fingerprints.of_imports([code]).keys()

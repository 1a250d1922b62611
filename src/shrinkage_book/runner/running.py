"""`shrinkage run`: one notebook, and the files that come of it."""

import json
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import nbformat

from shrinkage import InputError
from shrinkage.toolkit import PARTIAL, ChapterError, claimed, replacing
from shrinkage_book.pages import parameters, sources
from shrinkage_book.runner import execution, fingerprints, rendering
from shrinkage_book.runner.kernels import Kernel
from shrinkage_book.runner.request import Request, with_table

RECORD = "run.json"
FILES = ("fit.nc", "summary.csv", "report.ipynb", "report.html", RECORD)


def run(request: Request, out: Path, *, resume: bool = False) -> dict[str, Any]:
    """Run a request into ``out`` and give its record. ``resume`` keeps an identical earlier run."""
    draft = out.resolve() / f"{PARTIAL}{uuid4().hex}"
    with closing(Kernel(request.notebook, request.folder, draft)) as kernel:
        if not resume:  # or it may not be needed
            kernel.start()
        return _run(with_table(request), kernel, draft, out, resume)


def _run(request: Request, kernel: Kernel, draft: Path, out: Path, resume: bool) -> dict[str, Any]:
    record = _record(request)
    with claimed(out):
        earlier = _earlier_record(out)
        if resume and earlier.get("fingerprint") == record["fingerprint"] and _whole(earlier, out):
            return earlier
        _refuse_to_overwrite(FILES, out, earlier, request)
        draft.mkdir(mode=0o700)
        try:
            record = _make(request, record, kernel, draft, out.name if resume else None)
            _refuse_to_overwrite(record["files"], out, earlier, request)
            _move(draft, record, out, earlier)
        finally:
            shutil.rmtree(draft)
    return record


def _record(request: Request) -> dict[str, Any]:
    values = request.values
    versions = fingerprints.versions()
    bundled = fingerprints.digest(fingerprints.table_hashes())
    data_hash = fingerprints.file_hash(request.data) if request.data else bundled
    cells = [cell.source for cell in execution.read(request.notebook).cells]
    code = fingerprints.of_folders(fingerprints.REPORT_CODE)
    return {
        "chapter": request.notebook.stem,
        "parameters": values,
        "changed": parameters.changed(request.notebook, values),
        "seed": values.get("seed"),
        "data": request.data and request.data.name,
        "data_sha256": data_hash,
        "versions": versions,
        "fingerprint": fingerprints.digest(cells, values, code, bundled, data_hash, versions),
    }


def _make(
    request: Request, record: dict[str, Any], kernel: Kernel, draft: Path, run_name: str | None
) -> dict[str, Any]:
    """Write a run's files to a draft folder, and complete its record."""
    table = draft / sources.TABLE_FILE
    results = draft / sources.RESULTS_FILE
    name = run_name or request.notebook.stem
    if request.table is not None:
        request.table.to_pickle(table)  # so that the kernel need not read the file again
    done = execution.execute(kernel, request.values, name)
    if request.data and fingerprints.file_hash(request.data) != record["data_sha256"]:
        raise ChapterError(f"{record['data']} changed during the run. Run it again.")
    record = record | {"results": json.loads(results.read_bytes()) if results.exists() else None}
    nbformat.write(done, draft / "report.ipynb")
    page = rendering.report(done, sources.title(request.notebook), record, run_name)
    (draft / "report.html").write_text(page, "utf-8")
    files = sorted(path for path in draft.rglob("*") if path.is_file())
    return record | {
        "files": {
            path.relative_to(draft).as_posix(): fingerprints.file_hash(path)
            for path in files
            if path not in (table, results)
        }
    }


def _move(draft: Path, record: dict[str, Any], out: Path, earlier: dict[str, Any]) -> None:
    """Replace the earlier run. A kill on the way leaves a folder that is ours, and unfinished."""
    names = [*earlier.get("files", ()), *record["files"]]
    _write_record({"fingerprint": None, "files": dict.fromkeys(names)}, out)
    for name in set(names) - set(record["files"]):
        if (out / name).resolve().is_relative_to(out.resolve()):
            (out / name).unlink(missing_ok=True)
    for name in record["files"]:
        (out / name).parent.mkdir(exist_ok=True)
        (draft / name).replace(out / name)
    _write_record(record, out)


def _write_record(record: dict[str, Any], out: Path) -> None:
    with replacing(out / RECORD) as draft:
        draft.write_text(json.dumps(record, indent=2, default=repr) + "\n", "utf-8")


def _earlier_record(out: Path) -> dict[str, Any]:
    """Read the record that a run left in a folder; empty if no run of ours has been there."""
    with suppress(OSError, ValueError):
        record = json.loads((out / RECORD).read_bytes())
        return record if isinstance(record, dict) and "fingerprint" in record else {}
    # The record is damaged or gone, but a report shows whose files they are.
    with suppress(OSError):
        if b'name="generator" content="shrinkage"' in (out / "report.html").read_bytes():
            return {"fingerprint": None}
    return {}


def _whole(record: dict[str, Any], out: Path) -> bool:
    return all(
        (out / name).is_file() and fingerprints.file_hash(out / name) == expected
        for name, expected in record["files"].items()
    )


def _refuse_to_overwrite(
    names: Iterable[str], out: Path, earlier: dict[str, Any], request: Request
) -> None:
    inputs = [path for path in (request.data, request.notebook) if path]
    for name in names:
        ours = earlier and (name in FILES or name in earlier.get("files", names))
        if (path := out / name).exists() and (not ours or any(map(path.samefile, inputs))):
            raise InputError(f"This run would overwrite your {path}. Choose another --out.")

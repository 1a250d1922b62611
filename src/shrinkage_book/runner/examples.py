"""The example reports that the site links to, made from bundled tables when they are stale."""

import shutil
import tempfile
from pathlib import Path

from joblib import Parallel, delayed
from tqdm import tqdm

from shrinkage.toolkit import replacing
from shrinkage_book.pages import sources
from shrinkage_book.runner import fingerprints, request, running

MARKER = "<!-- examples -->"  # the site puts the links here; other views of a page show nothing
FOLDER = "_static/example_reports"
SETTINGS = {
    "effects": {"data": "radon.csv", "response": "log_radon ~ floor + log_uranium + (1 | county)"},
    "prediction": {
        "data": "body_fat.csv",
        "response": "siri",
        "exclude": "brozek,density,fat_free_weight,bmi",
    },
}
LINKS = (
    f'See an example <a href="../{FOLDER}/effects.html">report about effects</a>, on radon, and a '
    f'<a href="../{FOLDER}/prediction.html">report about prediction</a>, on body fat.'
)


def add(book: Path, cache: Path, *, force: bool = False, jobs: int = -1) -> None:
    """Put the reports among the static files of a copy of the book, if a page asks for them."""
    if not any(MARKER in page.read_text("utf-8") for page in book.glob("*.md")):
        return
    key = _fingerprint()[:16]
    kept = {name: cache / f"{name}-{key}.html" for name in SETTINGS}
    stale = [name for name, path in kept.items() if force or not path.is_file()]
    Parallel(n_jobs=jobs, backend="threading")(delayed(_run)(name, kept[name]) for name in stale)
    (book / FOLDER).mkdir(exist_ok=True)
    for name, path in kept.items():
        shutil.copy(path, book / FOLDER / f"{name}.html")


def _fingerprint() -> str:
    layout = [
        sources.REPORT,
        sources.ROOT / "book/_static/outputs.css",
        *sorted(sources.PACKAGE.glob("runner/templates/*")),
    ]
    return fingerprints.digest(
        fingerprints.of_folders(fingerprints.REPORT_CODE),
        [fingerprints.file_hash(path) for path in layout],
        fingerprints.table_hashes(),
        fingerprints.versions(),
    )


def _run(name: str, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        asked = request.resolve("report", SETTINGS[name], sources.LIBRARY / "data/tables")
        running.run(asked, Path(scratch))
        for earlier in target.parent.glob(f"{name}-*.html"):
            earlier.unlink()
        with replacing(target) as draft:
            shutil.copy(Path(scratch, "report.html"), draft)
    tqdm.write(f"example report about {name}: made")

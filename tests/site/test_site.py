"""Render the site from a wheel, with the outputs that the notebooks hold, and drive it."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from hatchling.builders.wheel import WheelBuilder
from marks import thorough_but
from playwright.sync_api import expect

from shrinkage_book import cli
from shrinkage_book.pages import sources
from shrinkage_book.runner import examples, execution

PAGES = [page.name for page in sources.pages()]
SAMPLE = [PAGES.index(name) for name in ("index", "horseshoe", "priors")]
PROSE = "all => all.map(p => p.innerHTML.replace(/<code.*?<.code>|<[^>]*>/gs, '')).join(' ')"
# What sticks out of a box that clips it, unless that box says that it scrolls.
CUT_OFF = """all => all.filter(each => {
    const edge = document.querySelector("article").getBoundingClientRect().right;
    return each.getBoundingClientRect().right > edge + 2 && !each.closest(".scrolls");
}).map(each => each.outerHTML.slice(0, 200))"""
OFF_PAPER = """all => all.filter(each => each.getBoundingClientRect().right > innerWidth)
    .map(each => each.outerHTML.slice(0, 200))"""
WRAPPED = """all => all.filter(each => {
    const style = getComputedStyle(each);
    const height = each.clientHeight - 2 * parseFloat(style.paddingTop);
    const lines = each.textContent.trimEnd().split("\\n").length;
    return height / parseFloat(style.lineHeight) > lines + 0.5;
}).map(each => each.innerText)"""
SCROLLING = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(e => e.innerText)"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(sources.ROOT)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder)
    # The same source has the same machine code, which takes a minute to compile.
    for cached in sources.LIBRARY.rglob("*.nb[ci]"):
        copy = folder / cached.relative_to(sources.LIBRARY.parent)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(cached, copy)
    return folder


def run_installed(installed, folder, program, *words):
    command = [Path(sys.executable).with_name(program), *words]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    return subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8")


@pytest.fixture(scope="module")
def site(installed):
    """The site as it is published: `make fresh` checks that these outputs are today's code's."""
    source = installed / "shrinkage_book/source"
    examples.add(source / "book", cache=installed)
    run_installed(installed, source, "jupyter-book", "build", ".", "--warningiserror")
    return source / "_build/html"


@pytest.fixture(scope="module")
def served(site):
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(params=thorough_but([0], ["from disk", "from a server"]))
def root(request, site):
    return site.as_uri() if request.param == "from disk" else request.getfixturevalue("served")


@pytest.fixture
def visit(site, phone):
    def open_page(name):
        phone.goto((site / f"book/{name}.html").as_uri())
        return phone

    return open_page


def test_the_wheel_runs_a_chapter_in_an_empty_folder(installed, tmp_path):
    where = "import shrinkage_book.pages.sources as s; print(s.ROOT, s.LIBRARY)"
    assert run_installed(installed, tmp_path, "python", "-c", where).count(str(installed)) == 2
    quick = execution.read(sources.chapters()["selection"]).metadata.shrinkage.quick
    small = [word for name, value in quick.items() for word in ("-p", name, str(value))]
    run_installed(installed, tmp_path, "shrinkage", "run", "selection", *small, "--out", "out")
    assert "abdomen" in (tmp_path / "out/report.html").read_text("utf-8")


def test_every_page_is_built_and_small(site):
    written = [*sources.ROOT.glob("book/*.md"), *sources.ROOT.glob("book/*.ipynb")]
    assert {path.stem for path in written} == set(PAGES)
    for name in PAGES:
        path = site / f"book/{name}.html"
        images = re.findall(r'<img [^>]*src="(\.\./_images/[^"]+)"', path.read_text("utf-8"))
        assert sum((path.parent / each).stat().st_size for each in [path.name, *images]) < 2_000_000
    assert "expected_nonzero" in (site / "book/parameters.html").read_text("utf-8")
    assert "body_fat.csv" in (site / "book/build.html").read_text("utf-8")
    assert "sk.datasets.radon" in (site / "book/api.html").read_text("utf-8")


def settle(page):
    page.evaluate("document.fonts.ready")
    page.evaluate(
        "async () => { for (const _ of 'four') await new Promise(requestAnimationFrame) }"
    )


def unfold(page):
    page.eval_on_selector_all("article details", "all => all.forEach(each => each.open = true)")
    page.wait_for_function(
        "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
    )
    settle(page)
    return page


def check_desk(page):
    for width in (1200, 1300):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.eval_on_selector_all("article .highlight pre", WRAPPED) == []
        for code in page.eval_on_selector_all("article .highlight pre", SCROLLING):
            assert max(map(len, code.splitlines())) > 79


def check_paper(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 800})  # A4, less its margins
    settle(page)
    assert page.eval_on_selector_all("article pre", SCROLLING) == []
    assert page.eval_on_selector_all("article :is(table, mjx-math, img)", OFF_PAPER) == []


@pytest.mark.parametrize("name", thorough_but(SAMPLE, PAGES))
def test_page_is_whole_on_a_phone_a_desk_and_paper(visit, name):
    page = unfold(visit(name))
    assert page.locator("mjx-container[tabindex], [aria-label^='Toggle hidden']").count() == 0
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.eval_on_selector_all("article :is(table, mjx-math, img)", CUT_OFF) == []
    assert page.eval_on_selector_all("article pre", SCROLLING) == []
    prose = page.eval_on_selector_all("article p", PROSE)
    assert not re.search(r"\$|\\[a-z]{2}|\*\*", prose)
    for loaded, alt in page.eval_on_selector_all(
        "article img", "all => all.map(i => [i.naturalWidth, i.alt])"
    ):
        assert loaded
        assert len(alt.split()) > 3
    for link in set(page.eval_on_selector_all("a[href]", "all => all.map(a => a.href)")):
        if (url := urlparse(link)).scheme == "file":
            target = Path(url2pathname(url.path))
            assert target.is_file(), link
            assert not url.fragment or f'id="{url.fragment}"' in target.read_text("utf-8"), link
    if name in sources.chapters():
        assert page.locator("article a.download[href$='.ipynb']").count() == 1
    check_desk(page)
    check_paper(page)


@pytest.mark.parametrize("name", thorough_but([1], ["half_student_t", "horseshoe"]))
def test_sliders_answer_the_keyboard(visit, name):
    boxes = visit(name).locator(".sliders").all()
    assert boxes
    for box in boxes:
        for slider in box.locator("input").all():
            before = box.locator("img").get_attribute("src")
            slider.press("Home" if int(slider.input_value()) else "End")
            assert box.locator("img").get_attribute("src") != before


def test_calculator_agrees_with_the_chapters_formula(visit):
    page = visit("selection")
    box, formula = page.locator(".calculator"), page.locator("blockquote p").first.inner_text()
    level, *slopes = (
        float(n.replace("−", "-").replace(" ", "")) for n in re.findall(r"[−+]? ?\d+\.\d+", formula)
    )
    entries = [float(field.input_value()) for field in box.locator("input").all()]
    expected = level + sum(slope * entry for slope, entry in zip(slopes, entries, strict=True))
    mean = float(box.locator(".result").inner_text().split()[0])
    assert mean == pytest.approx(expected, abs=0.3)


def test_back_keeps_the_calculators_entries_and_their_result(root, phone):
    phone.goto(f"{root}/book/selection.html")
    field, result = phone.locator(".calculator input").first, phone.locator(".calculator .result")
    at_first, entry = result.inner_text(), str(round(float(field.input_value()) * 1.05))
    field.fill(entry)
    changed = result.inner_text()
    assert changed != at_first
    phone.locator("a.right-next").click()
    phone.wait_for_url(lambda url: "selection" not in url)
    phone.go_back()
    expect(field).to_have_value(entry)
    expect(result).to_have_text(changed)


def test_both_links_download_the_notebook(site, root, phone):
    phone.goto(f"{root}/book/selection.html")
    phone.locator(".dropdown-download-buttons > button").click()
    for link in (".btn-download-source-button", "article a.download"):
        with phone.expect_download() as download:
            phone.locator(link).click()
        assert download.value.suggested_filename == "selection.ipynb"
        saved = json.loads(download.value.path().read_bytes())
        assert saved == json.loads((site / "_sources/book/selection.ipynb").read_bytes())
        assert any("image/png" in str(cell.get("outputs")) for cell in saved["cells"])


def test_a_solution_gives_its_answer_without_its_code(visit):
    cell = visit("primer").locator(".tag_hide-output")
    expect(cell.locator(".cell_output p")).to_be_hidden()
    cell.get_by_text("Show the answer").click()
    expect(cell.locator(".cell_output p")).to_be_visible()
    expect(cell.locator("pre")).to_have_count(0)


def test_drawers_open_and_close_after_a_tap(visit):
    page = visit("glossary")
    chapter = page.locator(".bd-sidebar-primary a[href='horseshoe.html']")
    expect(chapter).not_to_be_in_viewport()
    page.locator("button.primary-toggle:visible").click()
    expect(chapter).to_be_in_viewport()
    page.keyboard.press("Escape")
    page.locator("button.secondary-toggle:visible").click()
    page.locator("dialog[open] a[href='#sampling']").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#sampling > h2")).to_be_in_viewport()


def test_search_puts_the_definition_first_with_a_summary(root, phone):
    results = phone.locator("#search-results li")
    for query, address, words in [
        ("divergence", "glossary.html#divergence", "curves too sharply"),
        ("divergent transitions", "glossary.html#divergence", "curves too sharply"),
        ("what is a divergence?", "glossary.html#divergence", "curves too sharply"),
        ("burn-in", "glossary.html#mcmc", "one before"),
        ("rhat", "glossary.html#r-hat", "between chains"),
        ("r_hat", "glossary.html#r-hat", "between chains"),
        ("ESS", "glossary.html#effective-sample-size", "independent draws"),
        ("regularized horseshoe", "glossary.html#regularised-horseshoe", "slab"),
        ("random slope", "glossary.html#varying-slope", "each group"),
        ("read_table", "api.html#sk-read-table", "Read"),
        ("--by", "parameters.html#shrinkage-report", "held out whole"),
        ("what does --max_draws do", "parameters.html#shrinkage-report", "The most draws"),
        ("--no-noise", "parameters.html#shrinkage-predict", "for the mean"),
        ("tolerance", "api.html#sk-select", "The suggested size"),
    ]:
        phone.goto(f"{root}/search.html?q={query}")
        expect(results.first.locator("a")).to_have_attribute("href", f"book/{address}")
        expect(results.first.locator("p")).to_contain_text(words)
    phone.goto(f"{root}/search.html?q=radon")
    expect(results.locator("a[href*=half_student_t] + p mark").first).to_have_text(
        re.compile("radon", re.IGNORECASE)
    )
    for query in ("<b>zyzzyva</b>", "?"):
        phone.goto(f"{root}/search.html?q={query}")
        expect(phone.locator("#search-results")).to_contain_text("No section")


def test_tables_can_be_read_in_dark_mode(visit):
    page = visit("horseshoe")
    page.emulate_media(color_scheme="dark")
    page.reload()
    colour = page.locator("table.dataframe td").first.evaluate(
        "cell => getComputedStyle(cell).color"
    )
    assert min(map(int, re.findall(r"\d+", colour)[:3])) > 150


def test_dark_mode_prints_dark_text(visit):
    page = visit("glossary")
    page.emulate_media(color_scheme="dark")
    page.reload()
    colour = "getComputedStyle(document.querySelector('article p')).color"
    on_screen = page.evaluate(colour)
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = {colour})")
    page.pdf()
    assert max(map(int, re.findall(r"\d+", page.evaluate("printed")))) < 100
    assert page.evaluate(colour) == on_screen != page.evaluate("printed")


def test_no_two_folds_sound_alike(visit):
    names = visit("primer").locator("details.hide > summary").all_inner_texts()
    assert len(set(names)) == len(names) > 5


def test_parameters_has_every_option_of_every_command(visit):
    page = visit("parameters")
    for name, command in cli.commands.commands.items():
        listed = page.locator(f"#shrinkage-{name}").inner_text()
        for option in (each for parameter in command.params for each in parameter.opts):
            assert option in listed or not option.startswith("-")


def test_the_api_leads_from_a_function_to_its_result(visit):
    page = visit("api")
    page.locator("#sk-fit").get_by_role("link", name="Fit", exact=True).first.click()
    expect(page.locator(":target > h3")).to_contain_text("sk.Fit")


@pytest.mark.parametrize("name", thorough_but([0], examples.SETTINGS))
def test_the_manual_links_to_example_reports(visit, name):
    page = visit("parameters")
    page.get_by_role("link", name=f"report about {name}").click()
    expect(page.locator("footer")).to_contain_text(examples.SETTINGS[name]["data"])


@pytest.mark.usefixtures("site")
def test_example_reports_are_made_again_only_when_stale(installed, monkeypatch):
    made = []
    monkeypatch.setattr(examples, "_run", lambda name, path: made.append(name) or path.touch())
    book = installed / "shrinkage_book/source/book"
    examples.add(book, cache=installed)
    assert made == []
    monkeypatch.setattr(examples.fingerprints, "table_hashes", dict)
    examples.add(book, cache=installed)
    assert sorted(made) == sorted(examples.SETTINGS)

"""The published page, opened from file:// in Chromium."""

import copy
import random
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from envbuilder.results.ranking import list_recommendations
from tests.conftest import skip_or_fail
from tests.support.ranking import EXPECTED_RECOMMENDATIONS, add_ranking_results
from tests.support.tables import L4, TableBuilder, make_change, make_stack

OFFLINE_OPTIONS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or skip_or_fail("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_OPTIONS)


@pytest.fixture
def open_report(browser):
    """Yield a function that opens a report. The test fails if the page raises an error or makes a network request."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or errors.append(request.url))

    def open_page(report, fragment=""):
        page.goto((report / "index.html").as_uri() + fragment)
        return page

    yield open_page
    page.close()
    assert errors == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    builder = TableBuilder(tmp_path_factory.mktemp("site"))
    new, old = make_stack("2.10.0", oldest_driver="525.60.13"), make_stack("2.9.0", "11.8", oldest_driver="450.80.02")
    for workload in ("train", "graphs"):
        builder.add_result(new, workload, gpu="pass", cpu="pass")
        builder.add_result(new, workload, "sm_90", cpu="pass", verdict="works")
    builder.add_result(old, gpu="pass", cpu="pass")
    builder.add_result(old, "graphs", gpu="pass")
    builder.add_result(old, "graphs", gpu="fail", device=L4, output="Bad: café")
    builder.add_result(old, arch="sm_90", cpu="pass")
    builder.add_result(make_stack("2.20.0", "12.5", "tensorflow"), gpu="pass")
    builder.add_result(make_stack("1.0.0", "9.0"), skipped="No such build.")
    return builder.write_report(changes=[make_change(old, "graphs", "1.25.0")])


def locate_cell(page, name):
    return page.locator(f'[data-cell="{name}"]')


def list_recommended(page, arch, kind="passed"):
    return page.locator(f'[data-arch="{arch}"] .{kind} a').all_inner_texts()


def test_passes_cpu_passes_and_predictions_differ_in_text_and_shape(open_report, report):
    page = open_report(report)
    assert (list_recommended(page, "sm_89"), list_recommended(page, "sm_90")) == (["torch-2.10.0"], [])
    assert list_recommended(page, "sm_90", "predicted") == ["torch-2.10.0"]
    marks = [locate_cell(page, f"torch-2.10.0/{arch}").locator(".mark") for arch in ("sm_89", "cpu", "sm_90")]
    assert [mark.inner_text() for mark in marks] == ["✓ pass 2", "CPU ok 2", "~works 2"]
    get_shape = "mark => ['borderStyle', 'borderRadius', 'fontWeight'].map(name => getComputedStyle(mark)[name]).join()"
    assert len({mark.evaluate(get_shape) for mark in marks}) == 3
    expect(locate_cell(page, "torch-2.9.0/sm_90")).to_have_text("? unknown")
    expect(locate_cell(page, "torch-2.9.0/sm_89")).to_have_text("✗ fail 1 ✓ pass 2 GPUs differ broke")
    expect(page.locator("#changes")).to_contain_text("numpy 1.25.0 → 1.26.4")


def test_filters_change_the_recommendation_and_survive_a_reload(open_report, report):
    page = open_report(report)
    page.get_by_label("My GPU").select_option("RTX 4060")
    page.get_by_label("Framework").select_option("tensorflow")
    page.reload()
    assert list_recommended(page, "sm_89") == ["tensorflow-2.20.0"]
    expect(page.locator("#grid a")).to_have_count(1)
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("CUDA").select_option("11.8")
    expect(page.locator(".recommendation")).to_contain_text("not for graphs (fail)")
    page.get_by_label("Workload").select_option("graphs")
    assert list_recommended(page, "sm_89") == []
    page.get_by_label("My GPU").select_option("A100")
    expect(page.locator("#recommendations")).to_have_text("This table has no results for A100, sm_80.")


@pytest.mark.parametrize(
    ("driver", "stacks"),
    [("525", ["torch-2.10.0"]), ("525.60.2", ["torch-2.9.0"]), ("470", []), ("1000", ["torch-2.10.0"])],
)
def test_a_stack_that_needs_a_newer_driver_is_not_recommended(open_report, report, driver, stacks):
    page = open_report(report)
    page.get_by_label("My driver").fill(driver)
    assert list_recommended(page, "sm_89") == stacks
    assert ("pass" in locate_cell(page, "torch-2.10.0/sm_89").inner_text()) == (stacks == ["torch-2.10.0"])
    assert ("Not run on a driver as old" in page.inner_text("#recommendations")) == driver.startswith("525")


def test_a_link_opens_a_cell_with_its_evidence(open_report, report):
    page = open_report(report, "#stack=torch-2.9.0&arch=sm_89")
    detail = page.get_by_role("dialog", name="torch-2.9.0 on sm_89")
    failure = detail.locator("section", has_text="✗ fail")
    for part in (
        "NVIDIA L4, driver 535.104.05",
        "arch-not-built",
        "1.25 s",
        "run --stack torch-2.9.0 --workload graphs",
    ):
        expect(failure).to_contain_text(part)
    expect(detail.get_by_text("On NVIDIA GeForce RTX 4060")).to_have_count(2)
    failure.get_by_text("Log", exact=True).click()
    expect(failure.frame_locator("iframe").locator("body")).to_have_text("Bad: café")
    detail.get_by_text("Packages (3)").click()
    expect(detail.get_by_role("row", name="numpy 1.26.4")).to_be_visible()
    detail.get_by_role("button", name="Close").click()
    expect(locate_cell(page, "torch-2.9.0/sm_89")).to_be_focused()
    open_report(report, "#stack=gone&arch=sm_89")
    expect(page.locator("#notice")).to_have_text("This report has no cell for gone on sm_89.")


def test_the_keyboard_reaches_every_cell(open_report, report):
    page = open_report(report)
    page.locator(".recommendation a").last.focus()
    for key in ("Tab", "End", "ArrowDown", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="torch-2.9.0 on sm_89")).to_be_visible()
    page.keyboard.press("Escape")
    expect(locate_cell(page, "torch-2.9.0/sm_89")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Show all 4")).to_be_focused()
    page.keyboard.press("Enter")
    expect(locate_cell(page, "torch-1.0.0/sm_89")).to_be_focused()


def test_the_page_fits_a_phone_in_light_and_dark(open_report, report):
    page = open_report(report)
    page.set_viewport_size({"width": 340, "height": 640})
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    locate_cell(page, "torch-2.9.0/sm_89").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    for part in ("html", "dialog"):
        assert page.locator(part).evaluate("part => part.scrollWidth") <= 340


def test_names_and_logs_are_escaped(open_report, tmp_path):
    markup = '</script><!--<img src=x onerror="missing()">&arch=#'
    builder = TableBuilder(tmp_path)
    builder.add_result(make_stack("2.8.0", name=markup), markup, gpu="fail", output=f"<html>{markup}")
    page = open_report(builder.write_report(warnings=[markup]))
    expect(page.locator("#warnings li")).to_have_text(markup)
    page.locator("#grid a").click()
    expect(page.locator("#detail-title")).to_have_text(f"{markup} on sm_89")
    page.get_by_text("Log", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_have_text(f"<html>{markup}")
    expect(page.locator("img")).to_have_count(0)


def test_stacks_are_ranked_by_workloads_then_predictions_then_version(open_report, tmp_path):
    add_ranking_results(builder := TableBuilder(tmp_path))
    page = open_report(builder.write_report())
    for arch, expected in EXPECTED_RECOMMENDATIONS.items():
        for kind, name in expected.items():
            assert list_recommended(page, arch, kind) == ([name] if name else [])


def test_runs_of_an_earlier_workload_are_marked(open_report, tmp_path):
    builder = TableBuilder(tmp_path)
    earlier = make_stack("2.8.0", workload_digests={"rscnn": "w"}, workload_code_digest=None)
    builder.add_result(earlier, "rscnn", gpu="pass", cpu="fail")
    builder.add_result(make_stack("2.9.0"), "rscnn")
    builder.results[1] = copy.replace(builder.results[1], earlier_runs=(builder.results[0].gpu,))
    page = open_report(builder.write_report())
    expect(page.locator(".recommendation")).to_contain_text("Ran an earlier workload.")
    expect(locate_cell(page, "torch-2.8.0/sm_89")).to_have_text("✓ pass earlier workload")
    expect(locate_cell(page, "torch-2.9.0/sm_89")).to_have_text("? unknown earlier workload")
    locate_cell(page, "torch-2.9.0/sm_89").click()
    expect(page.get_by_role("dialog")).to_contain_text("Earlier workload, not counted: pass on NVIDIA GeForce")
    open_report(builder.report_directory, "#stack=torch-2.8.0&arch=cpu")
    expect(page.get_by_role("dialog")).to_contain_text("CPU reference run failed")


def test_a_large_table_shows_its_first_rows_and_ranks_like_pin(open_report, tmp_path):
    builder, generator = TableBuilder(tmp_path), random.Random(1)
    for number in range(200):
        stack = make_stack(f"2.{number}.0")
        for arch in ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90"):
            for workload in "abcdefghij":
                outcome = (
                    generator.choice(["pass", "pass", "fail"])
                    if arch != "sm_75" and generator.random() < 0.05
                    else None
                )
                builder.add_result(
                    stack, workload, arch, gpu=outcome, verdict=generator.choice(["works", "works", "slow-start"])
                )
    page = open_report(builder.write_report())
    expect(page.locator("#totals")).to_contain_text("10,000 results")
    for recommendation in list_recommendations(builder.results):
        for kind, ranked in {"passed": recommendation.passed, "predicted": recommendation.predicted}.items():
            assert list_recommended(page, recommendation.arch, kind) == ([ranked.stack.name] if ranked else [])
    expect(page.locator("#grid tbody tr")).to_have_count(100)
    page.locator("#more").click()
    expect(page.locator("#grid tbody tr")).to_have_count(200)

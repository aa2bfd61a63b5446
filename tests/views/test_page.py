"""The HTML page, driven with a real browser's mouse and keyboard."""

import random

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support.browser import open_browser
from view_cases import HOSTILE, HOSTILE_NAMES, SHOP, job, run, slow_and_fast, write

# A canvas has no elements, so the page says where it drew each box.
BOXES = """
const {left, top} = page.graph.canvas.getBoundingClientRect();
return page.graph.rows.map((row, depth) => row.filter((box) => box.node).map((box) => ({
  name: box.node.name, share: Math.round(100 * box.width / page.graph.rows[0][0].width),
  x: left + box.x + box.width / 2,
  y: top + (depth + 0.5) * ROW_HEIGHT - page.graph.scroller.scrollTop,
})));
"""
PIXEL = """
const canvas = page.graph.canvas, {left, top} = canvas.getBoundingClientRect();
const [x, y] = [arguments[0] - left, arguments[1] - top - 8];
const copy = new OffscreenCanvas(1, 1).getContext("2d");
copy.drawImage(canvas, Math.round(-x), Math.round(-y));
return Array.from(copy.getImageData(0, 0, 1, 1).data.slice(0, 3));
"""
CELLS = """
return Array.from(document.querySelectorAll("tbody tr"),
                  (row) => Array.from(row.cells, (cell) => cell.textContent).filter(Boolean));
"""


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def open(self, *arguments):
        run(*arguments, "-o", self.folder / "page.html")
        self.browser.get((self.folder / "page.html").as_uri())
        return self

    def show(self, folded):
        return self.open("convert", "--rate", 100, write(self.folder / "in.folded", folded))

    def __getitem__(self, element_id):
        return self.browser.find_element(By.ID, element_id)

    def shares(self, depth):
        return [(box["name"], box["share"]) for box in self.browser.execute_script(BOXES)[depth]]

    def box(self, name):
        rows = self.browser.execute_script(BOXES)
        return next(box for row in rows for box in row if box["name"] == name)

    def point(self, name, click=False):
        box, actions = self.box(name), ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(int(box["x"]), int(box["y"]))
        (actions.click() if click else actions).perform()

    def colour(self, name):
        box = self.box(name)
        return tuple(self.browser.execute_script(PIXEL, box["x"], box["y"]))

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def choose(self, menu, start):
        menu = Select(self[menu])
        next(option for option in menu.options if option.text.strip().startswith(start)).click()

    def sort(self, title):
        self.browser.find_element(By.XPATH, f"//th/button[.='{title}']").click()

    def cells(self):
        return self.browser.execute_script(CELLS)


def prefer(browser, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    prefer(browser, "light")
    yield Page(browser, tmp_path)
    assert browser.get_log("browser") == []


def test_workers_of_one_command_are_merged(page):
    page.show(SHOP)
    assert page.shares(1) == [("gunicorn shop", 80), ("cron", 20)]
    assert "10.00 s" in page["summary"].text and "3 processes" in page["summary"].text
    page.choose("grouping", "Split by process")
    assert page.shares(1) == [("12 gunicorn shop", 50), ("11 gunicorn shop", 30), ("20 cron", 20)]


def test_hover_zoom_and_reset(page):
    page.show(SHOP).point("price")
    assert "Total 5.50 s (55.0%)" in page["tooltip"].text
    page.point("view", click=True)
    assert page.shares(5) == [("price", 69), ("dumps", 31)]
    assert "walk" not in str(page.cells())
    page.press(Keys.DOWN, Keys.RIGHT)
    assert page.shares(5) == [("dumps", 100)]
    page["reset"].click()
    assert page.shares(5) == [("price", 55), ("dumps", 25)]


def test_search_counts_each_stack_once(page):
    page.show(SHOP)
    plain = page.colour("walk")
    page.press("/", "walk")
    assert page["matched"].text == "20.0% matched"
    assert len({plain, page.colour("walk"), page.colour("price")}) == 3
    page.press("|cart.py:8")
    assert page["matched"].text == "25.0% matched"
    page.press("(")
    assert page["matched"].text == "0.0% matched"
    page.press(Keys.ESCAPE)
    assert page.colour("walk") == plain


def test_inverted_collapsed_and_by_line(page):
    page.show(SHOP)["inverted"].click()
    assert page.shares(1) == [("price", 55), ("dumps", 25), ("walk", 20)]
    page.press("l")
    assert page.shares(1) == [("price", 50), ("dumps", 25), ("walk", 20), ("price", 5)]
    page.press("i", "l")
    assert page.shares(3)[0] == ("handle", 80)
    page.press("c")
    assert page.shares(3)[0] == ("view", 80)


def test_process_and_thread_filters(page):
    page.show(SHOP).choose("process", "pid 12")
    assert "5.00 s" in page["summary"].text
    page.choose("thread", "pool")
    assert page.cells()[0] == ["2.50 s", "100.0%"] * 2 + ["dumps", "json/encoder.py:200"]
    page.choose("process", "cron")
    assert page["empty"].is_displayed()


def test_table_sorts_and_marks(page):
    page.show(SHOP)
    assert page.cells()[0] == ["5.00 s", "50.0%"] * 2 + ["price", "/srv/shop/cart.py:7"]
    page.browser.find_element(By.CSS_SELECTOR, "tbody tr").click()
    assert page["matched"].text == "50.0% matched"
    page["tab-functions"].click()
    page.sort("Total")
    assert page.cells()[0][2:4] == ["8.00 s", "80.0%"]
    page.sort("Total")
    assert page.cells()[0] == ["2.00 s", "20.0%"] * 2 + ["walk", "/srv/job.py"]
    page.sort("Function")
    assert [row[4] for row in page.cells()] == "dumps handle price serve view walk".split()


def test_colour_tells_origins_apart_in_both_schemes(page):
    names = ["price", "handle", "dumps", "deflate"]
    profile = SHOP + "deflate (libz.so.1) 200\n"
    light = [page.show(profile).colour(name) for name in names]
    assert page.colour("view") == page.colour("price")
    prefer(page.browser, "dark")
    dark = [page.show(profile).colour(name) for name in names]
    assert len({*light, *dark}) == 8
    page["theme"].click()
    assert [page.colour(name) for name in names] == light


def test_names_stay_text(page):
    page.show(HOSTILE)
    assert {row[4] for row in page.cells()} == {*HOSTILE_NAMES, "red%1B[31m%E2%80%AE"}
    page.point(HOSTILE_NAMES[1])
    assert HOSTILE_NAMES[1] in page["tooltip"].text
    assert page.browser.title == "pybpfprof"
    assert page.browser.find_elements(By.CSS_SELECTOR, "img, select b") == []


def test_the_policy_stops_other_scripts(page):
    page.show(SHOP).browser.execute_script(
        "document.body.append(element('script', '', 'document.title = `owned`'))"
    )
    assert page.browser.title == "pybpfprof"
    assert "Content Security Policy" in str(page.browser.get_log("browser"))


def test_an_empty_profile_says_so(page):
    assert page.show("").browser.find_element(By.ID, "empty").is_displayed()


def test_a_deep_stack_opens_at_its_end(page):
    page.show(";".join(["dive (/srv/a.py:1)"] * 4000) + ";bottom (/srv/a.py:2) 1\n")
    page.point("bottom")
    assert page["tooltip"].text.startswith("bottom")


def test_100000_stacks_add_up(page):
    rng = random.Random(1)
    stacks = [[rng.randrange(8) for _ in range(6)] for _ in range(100_000)]
    frames = [f"f{number} (/srv/a.py:1)" for number in range(8)]
    page.show(
        "".join(
            ";".join(frames[number] for number in stack) + f";leaf (/srv/b.py:{index + 1}) 1\n"
            for index, stack in enumerate(stacks)
        )
    )
    page.press("/", "f3")
    assert page["matched"].text == f"{sum(3 in stack for stack in stacks) / 1000:.1f}% matched"
    assert "100,000 samples" in page["summary"].text


def test_a_fourfold_win_is_plain_to_see(page, tmp_path):
    old = job(tmp_path, "old", parse=800, steady=200, dropped=100)
    new = job(tmp_path, "new", root="/srv/2", shift=9, parse=200, steady=210, added=100)
    page.open("diff", "--rate", 100, old, new)
    assert "11.00 s → 5.10 s: 2.2× less" in page["summary"].text
    assert page.cells()[0][:6] == [
        *("−6.00 s", "4.0× less", "8.00 s", "2.00 s", "72.7% → 39.2%", "parse")
    ]
    assert page.cells()[-1][1] == "within noise" and page.cells()[-1][5] == "steady"
    assert page.shares(2) == [("parse", 62), ("steady", 25), ("dropped", 6), ("added", 6)]
    assert page.colour("parse")[2] > page.colour("parse")[0]
    assert page.colour("added")[0] > page.colour("added")[2]
    page.choose("widths", "Width: new")
    assert page.shares(2) == [("steady", 41), ("parse", 39), ("added", 20)]


def test_what_a_slower_rate_would_miss_is_noise(page, tmp_path):
    page.open("diff", *slow_and_fast(tmp_path))
    assert {row[5] for row in page.cells() if row[1] == "within noise"} == {"brief", "work"}


def test_the_title_is_a_command_only_if_all_samples_have_it(page):
    worker = 'process 1:"gunicorn";f (a.py:1) 1\n'
    assert page.show(worker)["title"].text == "gunicorn"
    assert page.show(worker + "g (b.py:1) 9\n")["title"].text == ""

from xml.etree import ElementTree

import pytest
from view_cases import HOSTILE, HOSTILE_NAMES, SHOP, run

SVG = "{http://www.w3.org/2000/svg}"


def draw(folded):
    return ElementTree.fromstring(run("convert", "-f", "svg", input=folded).stdout)


def boxes(picture):
    return {g.find(f"{SVG}title").text: g.find(f"{SVG}rect") for g in picture.iter(f"{SVG}g")}


def test_boxes_have_the_size_place_and_colour_of_their_frames():
    drawn = boxes(draw(SHOP))
    whole = float(drawn["all: 1000 samples, 100.00%"].get("width"))
    price = drawn["price (/srv/shop/cart.py): 550 samples, 55.00%"]
    dumps = drawn["dumps (json/encoder.py): 250 samples, 25.00%"]
    handle = drawn["handle (gunicorn/sync.py): 800 samples, 80.00%"]
    assert "gunicorn shop: 800 samples, 80.00%" in drawn
    assert float(price.get("width")) == pytest.approx(0.55 * whole, abs=1)
    assert float(dumps.get("x")) - float(price.get("x")) == pytest.approx(0.55 * whole, abs=1)
    assert int(dumps.get("y")) == int(price.get("y")) > int(handle.get("y"))
    assert [box.get("class") for box in (price, handle, dumps)] == ["app", "library", "stdlib"]


def test_names_stay_text():
    picture = draw(HOSTILE)
    tags = {element.tag.replace(SVG, "") for element in picture.iter()}
    assert tags == {"svg", "style", "rect", "text", "g", "title"}
    assert set(HOSTILE_NAMES) <= {title.partition(" (/srv")[0] for title in boxes(picture)}


def test_an_empty_profile_is_still_a_picture():
    assert list(boxes(draw(""))) == ["all: 0 samples, 0.00%"]

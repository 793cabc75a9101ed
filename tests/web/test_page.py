"""The page, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from cookbook.inputs.video import write_video
from cookbook.photos.library.folder import writing_library

from helpers import picture, write_faces, write_photo

pytestmark = [pytest.mark.browser, pytest.mark.slow]
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture
def tab(page, serve):
    """Open the served page. It may raise nothing, and ask nobody else."""
    faults, hosts = [], set()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: hosts.add(request.url.split("/")[2:3][0]))

    def open_page():
        page.goto(serve())
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        assert "token" not in page.url
        return page

    yield open_page
    assert faults == [] and len(hosts - {""}) == 1


@pytest.fixture
def album(index, tmp_path):
    for seed in range(200):
        taken = f"{2020 + seed // 100}:01:{1 + seed % 100 // 10:02} 12:{seed % 10:02}:00"
        people = [MARKUP] if seed == 199 else ["Ada"] * (seed % 20 == 0)
        write_photo(tmp_path / f"album/{seed}.jpg", seed, taken, (43.46, 11.88), people)
    index(tmp_path / "album")
    return tmp_path / "album"


def search(page, sentence):
    page.get_by_role("searchbox").fill(sentence)
    page.keyboard.press("Enter")


def tiles(page, section=""):
    return page.locator("section", has_text=section).locator("a.frame")


def test_a_search_shows_its_reading_and_each_part_can_go(tab, album):
    search(page := tab(), "with Ada in 2021")
    expect(page.locator("#summary")).to_have_text("5 photos match.")
    expect(tiles(page, "Matches")).to_have_count(5)
    expect(tiles(page, "The nearest others").first).to_be_visible()
    page.get_by_role("button", name="dates: 2021").click()
    expect(tiles(page, "Matches")).to_have_count(10)
    expect(page.get_by_role("button", name="dates: 2021", pressed=False)).to_be_focused()
    page.get_by_role("button", name="people: Ada").click()
    expect(page.locator("h2").first).to_contain_text("January 10, 2021")
    page.go_back()
    page.go_back()
    expect(tiles(page, "Matches")).to_have_count(5)
    search(page, "in 1999")
    expect(page.locator("#summary")).to_contain_text("Remove a part")
    search(page, "...")
    expect(page.get_by_role("alert")).to_contain_text("Describe the photo")


@pytest.mark.parametrize("sentence", ["", "in Italy"])
def test_it_loads_as_one_scrolls_and_back_and_reload_keep_the_place(tab, album, sentence):
    (page := tab()).set_viewport_size({"width": 375, "height": 700})
    search(page, sentence)
    expect(page.locator("h2").first).to_contain_text("Matches" if sentence else "January 10, 2021")
    assert tiles(page).count() < 200
    while tiles(page).count() < 200:
        page.mouse.wheel(0, 2000)
        page.wait_for_timeout(100)
    assert len(set(tiles(page).evaluate_all("links => links.map(link => link.dataset.id)"))) == 200
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    tiles(page).nth(150).scroll_into_view_if_needed()
    page.wait_for_timeout(400)
    page.reload()
    expect(tiles(page).nth(150)).to_be_in_viewport()
    tiles(page).nth(150).click()
    page.get_by_role("link", name="More like this").click()
    expect(page.locator("#summary")).to_contain_text("most alike")
    page.go_back()
    expect(page.locator("#viewer-name")).to_have_text("49.jpg")
    page.keyboard.press("Escape")
    expect(tiles(page).nth(150)).to_be_in_viewport()


def test_the_large_view_of_a_heic_with_the_keyboard(tab, album, index):
    picture(500, (2400, 1600)).save(album / "new.heic")
    index(album)
    tiles(page := tab()).first.press("Enter")
    large = page.get_by_role("dialog").get_by_role("img", name="new.heic")
    expect(large).to_have_js_property("naturalWidth", 2000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == (album / "new.heic").read_bytes()
    page.keyboard.press("ArrowRight")
    for fact in ("January 10, 2021", "Arezzo, Italy", MARKUP):
        expect(page.locator("#facts")).to_contain_text(fact)
    page.reload()
    expect(page.locator("#viewer-name")).to_have_text("199.jpg")
    page.keyboard.press("Escape")
    expect(tiles(page).nth(1)).to_be_focused()
    tiles(page).nth(7).click()
    page.get_by_role("link", name="More like this").click()
    expect(page.get_by_role("button", name="like: a photo")).to_be_visible()
    tiles(page, "Matches").first.click()
    expect(page.locator("#facts")).to_contain_text("looks alike, with cosine 1.000")
    expect(page.locator("#viewer-name")).to_have_text("193.jpg")


def test_a_video_opens_at_its_hit(tab, index, photos, cli):
    frames = np.stack([np.asarray(picture(at // 10, (64, 48))) for at in range(90)])
    write_video(photos / "clip.mp4", frames, 10)
    index(photos)
    hit = next(hit for hit in cli.json("search", "a cat")["hits"] if hit["second"])
    search(page := tab(), "a cat")
    expect(page.locator("#parts")).to_contain_text("a cat")
    page.get_by_role("link", name="Video clip.mp4").click()
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    assert page.locator("video").evaluate("v => v.currentTime") == pytest.approx(hit["second"])


def test_a_photo_that_is_added_appears_and_each_state_says_what_to_do(
    tab, index, photos, library, serve
):
    index(photos)
    expect(tiles(page := tab())).to_have_count(4)
    with writing_library(library):
        expect(page.locator("#activity")).to_contain_text("being indexed")
    picture(9).save(photos / f"{MARKUP}.jpg")
    index(photos)
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
    expect(page.locator("#activity")).to_be_hidden()
    page.get_by_role("link", name="People").click()
    expect(page.get_by_role("alert")).to_contain_text("cookbook index --faces")
    serve.child.terminate()
    expect(page.locator("#activity")).to_contain_text("Run 'cookbook serve' again")


@pytest.mark.pretrained
def test_a_person_is_named_and_found_and_others_are_merged_and_hidden(
    tab, cli, tiny_bundle, faces_bundle, tmp_path
):
    album = write_faces(tmp_path / "album", (1, 2, 3))
    cli("index", album, "--bundle", tiny_bundle.folder, "--faces-bundle", faces_bundle.folder)
    (page := tab()).get_by_role("link", name="People").click()
    expect(page.locator(".faces img").first).to_have_js_property("naturalWidth", 96)
    for person in (1, 2):
        page.get_by_label(f"Select person {person}").check()
    page.get_by_role("button", name="Merge").click()
    expect(page.locator(".people li").first).to_contain_text("8 faces")
    page.get_by_role("button", name="Hide person 1").click()
    expect(page.locator(".people li")).to_have_count(1)
    page.get_by_role("textbox", name="Name of person 3").fill("Ada <b>King</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_have_text("Named Ada <b>King</b>.")
    page.get_by_label("Show hidden").check()
    expect(page.get_by_role("button", name="Show person 1")).to_be_visible()
    search(page, "photos of Ada")
    expect(tiles(page, "Matches")).to_have_count(4)
    tiles(page).first.click()
    expect(page.locator("#facts")).to_contain_text("Ada <b>King</b> recognised")

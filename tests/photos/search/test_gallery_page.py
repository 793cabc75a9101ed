import pytest

from helpers import TODAY, write_photo

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def album(index, tmp_path):
    folder = tmp_path / "album"
    write_photo(folder / "<script>alert(1) #1.jpg", 0, "2024:06:07 12:00:00", (43.46, 11.88))
    write_photo(folder / "海边.jpg", 1, "2020:01:01 12:00:00", people=[HOSTILE])
    index(folder)
    return folder


@pytest.mark.browser
@pytest.mark.parametrize("width", [360, 1200])
def test_the_gallery_in_a_browser(cli, album, page, tmp_path, width):
    file, sentence = tmp_path / "new" / "hits.html", "</title><script>alert(1)</script> Arezzo 2024"
    hits = cli.json("search", sentence, "--today", TODAY, "--html", file)["hits"]
    events = []
    for event in ("request", "dialog", "console", "pageerror"):
        page.on(event, lambda what, event=event: events.append(event))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(file.as_uri())

    assert events == ["request"]  # the page itself
    assert page.title() == sentence and page.locator("script").count() == 0
    assert page.locator(".why").all_inner_texts() == [", ".join(hit["why"]) for hit in hits]
    assert "taken June 2024, near Arezzo" in page.locator("figure.match").inner_text()
    assert HOSTILE in page.locator("figure.miss").inner_text()
    assert "海边.jpg" in page.locator("figure.miss").inner_text()
    sizes = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.naturalHeight])")
    assert sizes == [[96, 64]] * 2  # never enlarged
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.locator("a.frame").first.click()
    page.wait_for_function("document.images.length == 1 && document.images[0].naturalWidth == 96")


def test_a_photo_that_broke_since_indexing_costs_only_its_thumbnail(cli, album, tmp_path):
    (album / "海边.jpg").write_text("broken")
    cli("search", "a cat", "--html", tmp_path / "hits.html")
    assert (tmp_path / "hits.html").read_text().count("data:image/jpeg") == 1


def test_a_gallery_never_replaces_a_photo(cli, album):
    before = (album / "海边.jpg").read_bytes()
    assert "would overwrite" in cli.refuses("search", "a cat", "--html", album / "海边.jpg")
    assert "is a folder" in cli.refuses("search", "a cat", "--html", album)
    assert "Lower -k" in cli.refuses("search", "a cat", "--html", album / "a.html", "-k", 501)
    assert (album / "海边.jpg").read_bytes() == before

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import PngImagePlugin

from cookbook.inputs.capture import Capture
from cookbook.inputs.clock import Taken, time_in_name, time_in_tag
from cookbook.inputs.photos import decode_photo, load_photo, peek_capture
from cookbook.inputs.xmp import with_xmp

from helpers import people_packet, picture, write_photo, xmp_packet


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2024:06:07 18:15:00", "2024-06-07T18:15:00"),
        ("2025:01:01 00:30:00+09:00", "2025-01-01T00:30:00"),
        ("2024-06-07T18:15:00.25Z", "2024-06-07T18:15:00"),
        ("2024-06-07T18:15+02:00", "2024-06-07T18:15:00"),
        ("2024-06-07", "2024-06-07T00:00:00"),
        ("2024:06:07   :  :  ", "2024-06-07T00:00:00"),
        ("0000:00:00 00:00:00", None),
        ("1970:01:01 00:00:00", None),
        ("    :  :     :  :  ", None),
    ],
)
def test_capture_times_and_a_gps_without_a_fix(written, read, preprocessing, tmp_path):
    capture = load_photo(write_photo(tmp_path / "a.jpg", 0, written, (0, 0)), preprocessing).capture
    assert (capture.taken_at, capture.lat, capture.lon) == (read, None, None)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("IMG_20240607_181500.jpg", "2024-06-07T18:15:00"),
        ("PXL_20240607_181500123.MP.jpg", "2024-06-07T18:15:00"),
        ("Screenshot 2024-06-07 at 18.15.00.png", "2024-06-07T18:15:00"),
        ("Screenshot 2024-06-07 at 6.15.00\u202fPM.png", "2024-06-07T18:15:00"),
        ("Screenshot 2024-06-07 at 12.15.00 AM.png", "2024-06-07T00:15:00"),
        ("Screenshot_2024-06-07-18-15-00-123_com.app.jpg", "2024-06-07T18:15:00"),
        ("微信图片_20240607181500.jpg", "2024-06-07T18:15:00"),
        ("IMG-20240607-WA0001.jpg", "2024-06-07T00:00:00"),
        ("2024-06-07 (2).jpg", "2024-06-07T00:00:00"),
        ("DSC_2024.jpg", None),
        ("IMG_20241399.jpg", None),
        ("2019121345_6af2c1449a.jpg", None),
        ("3f20190607ab4c1d9e8f7a6b5c4d3e2f.jpg", None),
    ],
)
def test_dates_in_names(name, read):
    assert time_in_name(name) == (read and Taken(read))


@given(st.datetimes().filter(lambda time: 1971 <= time.year <= 2099))
def test_any_time_is_read_back(time):
    expected = Taken(time.replace(microsecond=0).isoformat())
    assert time_in_tag(f"{time:%Y:%m:%d %H:%M:%S}") == expected
    assert time_in_name(f"IMG_{time:%Y%m%d_%H%M%S}.jpg") == expected


REGIONS = """<mwg:Regions rdf:parseType="Resource"><mwg:RegionList><rdf:Bag>
<rdf:li><rdf:Description mwg:Name="Ann" mwg:Type="Face"/></rdf:li>
<rdf:li rdf:parseType="Resource"><mwg:Type>Face</mwg:Type>
<mwg:Name> Jo  &amp; Co </mwg:Name></rdf:li>
<rdf:li mwg:Name="Centre point" mwg:Type="Focus"/>
<rdf:li mwg:Name="Unknown" mwg:Type="Face"/><rdf:li mwg:Type="Face"/>
</rdf:Bag></mwg:RegionList></mwg:Regions>"""


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (xmp_packet(elements=REGIONS), (None, None, None, ("Ann", "Jo & Co"))),
        (xmp_packet('ms:PersonDisplayName="Zoe\u0308"'), (None, None, None, ("Zoë",))),
        (
            xmp_packet(
                'xmp:CreateDate="2020-01-01" exif:GPSLatitude="43,30.0S"',
                "<exif:DateTimeOriginal>2019-05-06T07:08:09+09:00</exif:DateTimeOriginal>"
                "<exif:GPSLongitude>11,15,36E</exif:GPSLongitude>",
            ),
            ("2019-05-06T07:08:09", -43.5, 11.26, ()),
        ),
    ],
)
def test_xmp_as_photo_managers_write_it(packet, expected):
    found = with_xmp(Capture(), packet + "\0")
    assert (found.taken_at, found.lat, found.lon, found.people) == expected


@given(st.integers(0, 600), st.text(max_size=5))
def test_damaged_xmp_is_refused_or_read(at, noise):
    packet = xmp_packet(elements=REGIONS)
    try:
        assert len(with_xmp(Capture(), packet[:at] + noise + packet[at:]).people) <= 4
    except ValueError as error:
        assert "not XML" in str(error)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_names_are_found_in_each_format_with_and_without_decoding(kind, preprocessing):
    packet, file, chunks = people_packet("小明"), io.BytesIO(), PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", packet)
    options = {"PNG": {"pnginfo": chunks}, "TIFF": {"tiffinfo": {700: packet.encode()}}}
    picture(0).save(file, kind, **options.get(kind, {"xmp": packet.encode()}))
    assert (
        decode_photo(file, preprocessing).capture.people == peek_capture(file).people == ("小明",)
    )


def test_real_files_have_their_true_sizes_dates_and_places(test_data, preprocessing):
    folder = test_data / "photos-exif"
    rows = list(csv.DictReader((folder / "expected.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 70
    for row in rows:
        decoded = load_photo(folder / row["file"], preprocessing)
        assert decoded.size == (int(row["displayed_width"]), int(row["displayed_height"])), row
        found = decoded.capture
        if row["taken_at_source"] == "EXIF":
            assert (found.taken_at, found.taken_at_source) == (row["taken_at"], "exif"), row
        elif not row["taken_at_source"]:
            weaker = row["other_date"].partition("=")[2][:19] or None
            if "long_description" in row["file"]:  # its photoshop:DateCreated outranks CreateDate
                weaker = "2003-08-31T00:00:00"
            assert found.taken_at == weaker and found.taken_at_source != "exif", row
        place = tuple(float(row[key]) if row[key] else None for key in ("lat", "lon"))
        assert (found.lat, found.lon) == pytest.approx(place, abs=1e-4), row
        with (folder / row["file"]).open("rb") as stream:
            assert peek_capture(stream) == found, row

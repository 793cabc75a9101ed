from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cookbook.core.errors import InputError
from cookbook.inputs.captions import read_captions
from cookbook.toolchain.demo import demo_captions


def rows(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]


def spelled(query):
    return " ".join("..".join(dict.fromkeys(days)) for days in query.as_json()["dates"])


DATES = rows("""
last year | 2024-01-01..2024-12-31
this year | 2025-01-01..2025-12-31
the year before last | 2023-01-01..2023-12-31
2 years ago | 2023-01-01..2023-12-31
2024 | 2024-01-01..2024-12-31
June 2024 | 2024-06-01..2024-06-30
Feb. 2024 | 2024-02-01..2024-02-29
march 2024 | 2024-03-01..2024-03-31
May of 2020 | 2020-05-01..2020-05-31
June last year | 2024-06-01..2024-06-30
2024-06 | 2024-06-01..2024-06-30
6/2024 | 2024-06-01..2024-06-30
2024-06-07 | 2024-06-07
2024/6/7 | 2024-06-07
20240607 | 2024-06-07
25.12.2024 | 2024-12-25
12/25/24 | 2024-12-25
03/04/2024 | 2024-03-04 2024-04-03
June 7, 2024 | 2024-06-07
7th of June 2024 | 2024-06-07
June 7-10, 2024 | 2024-06-07..2024-06-10
7-10 June 2024 | 2024-06-07..2024-06-10
early June 2024 | 2024-06-01..2024-06-10
late 2019 | 2019-09-02..2019-12-31
mid-2019 | 2019-05-03..2019-09-01
the end of last year | 2024-09-01..2024-12-31
the beginning of March 2024 | 2024-03-01..2024-03-10
Q3 2023 | 2023-07-01..2023-09-30
2024-06-07T10:00 | 2024-06-07
2 summers ago | 2024-06-01..2024-08-31
a year ago today | 2024-10-15
summer before last | 2024-06-01..2024-08-31
the Christmas before last | 2023-12-24..2023-12-26
the week before last | 2025-09-29..2025-10-05
a few weeks ago | 2025-09-07..2025-10-04
a few days ago | 2025-10-09..2025-10-13
on this day | 2023-10-15 2024-10-15 2025-10-15
July '23 | 2023-07-01..2023-07-31
summer of '69 | 1969-06-01..1969-08-31
this time last year | 2024-10-01..2024-10-29
几周前 | 2025-09-07..2025-10-04
去年这个时候 | 2024-10-01..2024-10-29
那年今日 | 2023-10-15 2024-10-15 2025-10-15
半年前 | 2025-04-01..2025-04-30
today | 2025-10-15
yesterday | 2025-10-14
the day before yesterday | 2025-10-13
last Friday | 2025-10-10
last week | 2025-10-06..2025-10-12
last weekend | 2025-10-11..2025-10-12
last month | 2025-09-01..2025-09-30
3 weeks ago | 2025-09-21..2025-09-27
three days ago | 2025-10-12
a month ago | 2025-09-01..2025-09-30
the last 10 days | 2025-10-05..2025-10-15
the past year | 2024-10-15..2025-10-15
last summer | 2025-06-01..2025-08-31
last fall | 2024-09-01..2024-11-30
this autumn | 2025-09-01..2025-11-30
last winter | 2024-12-01..2025-02-28
summer 2019 | 2019-06-01..2019-08-31
the summer of 2019 | 2019-06-01..2019-08-31
winter 2020 | 2019-12-01..2020-02-29 2020-12-01..2021-02-28
last March | 2025-03-01..2025-03-31
last December | 2024-12-01..2024-12-31
in March | 2023-03-01..2023-03-31 2024-03-01..2024-03-31 2025-03-01..2025-03-31
in the fall | 2023-09-01..2023-11-30 2024-09-01..2024-11-30 2025-09-01..2025-11-30
at Christmas | 2023-12-24..2023-12-26 2024-12-24..2024-12-26
last Christmas | 2024-12-24..2024-12-26
New Year's Eve 2019 | 2019-12-31
Easter 2024 | 2024-03-29..2024-04-01
Thanksgiving 2023 | 2023-11-23
Chinese New Year 2024 | 2024-02-09..2024-02-16
my birthday | 2023-06-07 2024-06-07 2025-06-07
my last birthday | 2025-06-07
my birthday in 2019 | 2019-06-07
Alice's birthday last year | 2024-03-02
2019-2021 | 2019-01-01..2021-12-31
2019 or 2021 | 2019-01-01..2019-12-31 2021-01-01..2021-12-31
between 2019 and 2021 | 2019-01-01..2021-12-31
from May to July 2023 | 2023-05-01..2023-07-31
between March and May 2023 | 2023-03-01..2023-05-31
November 2023 to February | 2023-11-01..2024-02-29
November to February 2024 | 2023-11-01..2024-02-29
2024-06-07 to 2024-06-09 | 2024-06-07..2024-06-09
January and July 2024 | 2024-01-01..2024-01-31 2024-07-01..2024-07-31
since 2023 | 2023-01-01..2025-10-15
since March | 2025-03-01..2025-10-15
before 2010 | 1800-01-01..2009-12-31
after 2019 and before 2022 | 2020-01-01..2021-12-31
in the 1990s | 1990-01-01..1999-12-31
去年 | 2024-01-01..2024-12-31
前年 | 2023-01-01..2023-12-31
三年前 | 2022-01-01..2022-12-31
上个月 | 2025-09-01..2025-09-30
上周 | 2025-10-06..2025-10-12
上周五 | 2025-10-10
上周末 | 2025-10-11..2025-10-12
昨天 | 2025-10-14
三周前 | 2025-09-21..2025-09-27
最近十天 | 2025-10-05..2025-10-15
2024年6月 | 2024-06-01..2024-06-30
２０２４年６月７日 | 2024-06-07
二〇二四年十二月二十五号 | 2024-12-25
2024年6月7日到10日 | 2024-06-07..2024-06-10
2024年6月到8月 | 2024-06-01..2024-08-31
2019年至2021年 | 2019-01-01..2021-12-31
去年夏天 | 2024-06-01..2024-08-31
去年年底 | 2024-11-01..2024-12-31
今年上半年 | 2025-01-01..2025-06-30
今年春节 | 2025-01-28..2025-02-04
2023年中秋节 | 2023-09-29
去年的国庆节 | 2024-10-01..2024-10-07
2023年以来 | 2023-01-01..2025-10-15
2010年以前 | 1800-01-01..2009-12-31
""")


@pytest.mark.parametrize(("phrase", "days"), DATES)
def test_dates_are_read_and_taken_out(read, phrase, days):
    assert (spelled(read(phrase)), read(phrase).text) == (days, "")
    content = "雪地里的狗" if phrase[-1] > "\u2e80" else "a dog in snow"
    query = read(f"{phrase}{content}" if content[0] > "\u2e80" else f"{content} {phrase}")
    assert (spelled(query), query.text) == (days, content)


@pytest.mark.parametrize(
    ("today", "phrase", "days"),
    [
        (date(2025, 7, 15), "last summer", "2024-06-01..2024-08-31"),
        (date(2025, 1, 15), "this winter", "2024-12-01..2025-02-28"),
        (date(2025, 1, 15), "last winter", "2023-12-01..2024-02-29"),
        (date(2025, 1, 15), "上个月", "2024-12-01..2024-12-31"),
        (date(2024, 3, 31), "last month", "2024-02-01..2024-02-29"),
    ],
)
def test_relative_dates_count_from_today(read, today, phrase, days):
    assert spelled(read(phrase, today)) == days


SENTENCES = rows("""
Sunset at the beach on my birthday last year | Sunset at the beach | 2024-06-07 | |
去年生日那天海边的日落 | 海边的日落 | 2024-06-07 | |
last year, at the beach on my birthday | beach | 2024-06-07 | |
Arezzo October 2008 | | 2008-10-01..2008-10-31 | Arezzo |
arezzo october 2008 | | 2008-10-01..2008-10-31 | Arezzo |
show me photos taken in Arezzo, Italy | | | Arezzo |
churches in Tuscany | churches | | Tuscany |
a dog running . in Italy | a dog running . | | Italy |
a nice dog in nice | a nice dog | | Nice |
a nice dog in Nice at night | a nice dog at night | | Nice |
NYC skyline | skyline | | New York City |
istanbul turkey | | | Istanbul |
Rose & Mark | | | | Rose, Mark Wood
nice, france | | | Nice |
turkey sandwich in Turkey | turkey sandwich | | Turkey |
turkey 2019 | | 2019-01-01..2019-12-31 | Turkey |
a girl reading in Reading | a girl reading | | Reading |
people march in March 2020 | people march | 2020-03-01..2020-03-31 | |
people march in 2020 | people march | 2020-01-01..2020-12-31 | |
a protest march last year | a protest march | 2024-01-01..2024-12-31 | |
last year's christmas tree | christmas tree | 2024-01-01..2024-12-31 | |
runner number 2019 in 2021 | runner number 2019 | 2021-01-01..2021-12-31 | |
Long Beach sunset | sunset | | Long Beach |
cape town harbour | harbour | | Cape Town |
street art in sao paulo | street art | | São Paulo |
the cathedral in Cologne | the cathedral | | Köln |
food in Lisbon or Kyoto | food | | Kyoto, Lisbon |
snow in the US | snow | | United States |
trains in Europe | trains | | Europe |
bridges in Florence | bridges | | Florence |
Florence at the beach | beach | | | Florence
Rose with a rose | a rose | | | Rose
a cake with rose | a cake | | | Rose
alice riding a bike | riding a bike | | | Alice Brown, Alice Wu
Alice Wu and Mark in the snow | snow | | | Alice Wu, Mark Wood
jose's dog | dog | | | José
June in June 2024 | | 2024-06-01..2024-06-30 | | June
Amalfi coast | | | Amalfi |
boats on the amalfi coast | boats | | Amalfi |
在杭州拍的照片 | | | Hangzhou |
去年在意大利的教堂 | 教堂 | 2024-01-01..2024-12-31 | Italy |
和小明在上海吃饭 | 吃饭 | | Shanghai | 王小明
紐約的夜景 | 夜景 | | New York, New York City |
浙江的山 | 山 | | Zhejiang |
在日照的海边 | 海边 | | Rizhao |
""")


@pytest.mark.parametrize(("sentence", "text", "days", "places", "people"), SENTENCES)
def test_whole_sentences(read, sentence, text, days, places, people):
    query = read(sentence)
    found = query.as_json()
    assert (query.text, spelled(query)) == (text, days)
    assert (", ".join(sorted(found["places"])), ", ".join(found["people"])) == (places, people)


CONTENT = """a nice dog|a turkey sandwich|people march in a parade|a girl reading|runner number 2019
A Nice Dog|Nice view from the top|Turkey sandwich|turkey|Reading a book|People March In A Parade
a walk in nice weather|a boy in orange|a baby in the bath|a man at sunset|Sunset|a long beach
a china cup|a banana split|a Boston terrier|soldiers on the march|this may be a cat|leaves fall
a christmas tree|a winter coat|a hot spring|water from a spring|a birthday cake|happy birthday
a 1965 mustang|a crowd of 2000 people|a sign that says 2020|bib #2019|a man in his 30s
a red rose|rose garden|a question mark|a brown dog in the wood|soldiers march 2 by 2
a poster of "Paris 2024"|a 1920x1080 screen|晚上海边的人|日照金山|草地上周围都是人|生日蛋糕|圣诞树
a man with no shirt|a no parking sign|a boy riding a bike without a helmet|video games|raw fish
children watching videos|a five star hotel|three stars on a flag|his favourite toy|没有穿衣服的小孩
a girl with an iphone|a dog that is not moving|a '65 mustang|a man with a video camera|看视频的女孩
天上月亮|面前年轻的女孩|2019号选手|一个人和一只狗"""


@pytest.mark.parametrize("sentence", CONTENT.replace("\n", "|").split("|"))
def test_content_stays_content(read, sentence):
    query = read(sentence)
    assert (query.described(), query.notes) == ({"content": sentence}, ())


PARTS = rows("""
outside the UK | not: United Kingdom
Italy but not Rome | places: Italy; not: Rome
cats not in 2025 | content: cats; not: 2025-01-01 to 2025-12-31
boats not in Italy or France | content: boats; not: Italy or France
2024 except June 2024 | dates: 2024-01-01 to 2024-12-31; not: 2024-06-01 to 2024-06-30
a dog outside in Rome | content: a dog; places: Rome
a dog outside in 2019 | content: a dog; dates: 2019-01-01 to 2019-12-31
a cafe just outside Rome | content: a cafe just; places: Rome
José without Mark | people: José; not: Mark Wood
José without Mark or Rose in Rome | places: Rome; people: José; not: Mark Wood or Rose
José or Mark | people: José or Mark Wood
José, Rose or Mark | people: José or Rose or Mark Wood
June and José or Mark | people: June and José or Mark Wood
street with no cars | content: street; not: cars
birds except swans | content: birds; not: swans
a beach without people in 2020 | content: a beach; dates: 2020-01-01 to 2020-12-31; not: people
不在意大利的猫 | content: 猫; not: Italy
意大利以外的照片 | not: Italy
意大利但不是罗马 | places: Italy; not: Rome
没有小明的照片 | not: 王小明
小明或者José | people: 王小明 or José
不是2025年的猫 | content: 猫; not: 2025-01-01 to 2025-12-31
没有车的街道 | content: 街道; not: 车
除了天鹅以外的鸟 | content: 鸟; not: 天鹅
5 stars | filters: 5 stars
dogs with 4 stars or more | content: dogs; filters: 4 stars or more
five star photos of boats | content: boats; filters: 5 stars
my favourites from Rome | places: Rome; filters: favourites
screenshots | filters: screenshots
videos | filters: videos
a video of a dog | content: a dog; filters: videos
dog videos from 2020 | content: dog; dates: 2020-01-01 to 2020-12-31; filters: videos
maps but not screenshots | content: maps; not: screenshots
taken with my iPhone | filters: taken with iPhone
sunsets shot on the iPhone 13 Pro in Rome | content: sunsets; places: Rome; filters: taken with iPhone 13 Pro
photos from my Nikon | filters: taken with Nikon
五星的照片 | filters: 5 stars
猫的视频 | content: 猫; filters: videos
用iPhone拍的猫 | content: 猫; filters: taken with iPhone
""")  # noqa: E501


@pytest.mark.parametrize(("sentence", "parts"), PARTS)
def test_not_or_and_filters(read, sentence, parts):
    assert "; ".join(map(": ".join, read(sentence).described().items())) == parts


def test_a_towns_own_name_beats_anothers_alias(read):
    assert read("Bristol").as_json()["places"] == ["Bristol"]


def test_a_place_narrows_another(read):
    def paris(sentence):
        return {place.id for place in read(sentence).wanted.places}

    assert paris("Paris") == paris("Paris, France") | paris("Paris, Texas")
    assert len(paris("Paris, France")) == len(paris("Paris, Texas")) == 1


def test_doubts_are_said(read):
    assert "ambiguous" in read("03/04/2024").notes[0]
    assert "approximate" in read("street with no cars").notes[0]
    assert not read("04/04/2024").notes
    unknown = read("cake on my birthday last year", personal={})
    assert (unknown.text, spelled(unknown)) == ("cake on my birthday", "2024-01-01..2024-12-31")
    assert "--birthday" in unknown.notes[0]


def test_a_birthday_on_a_leap_day(read):
    personal = {"birthday": (2, 29)}
    assert spelled(read("my birthday 2024", personal=personal)) == "2024-02-29"
    assert spelled(read("my birthday 2023", personal=personal)) == "2023-02-28..2023-03-01"


@pytest.mark.parametrize("text", ["2024-02-30", "31/31/2024", "February 29, 2023", "2月30日"])
def test_an_impossible_date_is_refused(read, text):
    with pytest.raises(InputError, match="no such date"):
        read(text)


@given(
    st.dates(date(1950, 1, 1), date(2025, 1, 1)),
    st.integers(0, 900),
    st.sampled_from(["{:%Y-%m-%d}", "{0:%B} {0.day}, {0.year}", "{0.year}年{0.month}月{0.day}日"]),
)
def test_any_range_of_days_is_read_back(read, first, length, form):
    last = first + timedelta(length)
    query = read(f"boats from {form.format(first)} to {form.format(last)}")
    assert (query.text, query.wanted.dates) == ("boats", ((first, last),))


WORDS = sorted({word for row in (*DATES, *SENTENCES, *PARTS) for word in row[0].split()})


@settings(max_examples=1500)
@given(st.lists(st.sampled_from([*WORDS, "9999", "0", "-", '"']) | st.text(max_size=3), max_size=7))
def test_any_words_give_ordered_ranges_or_a_clear_error(read, words):
    text = " ".join(words)
    try:
        query = read(text)
    except InputError as error:
        assert "no such date" in str(error)
        return
    days = [day for span in query.wanted.dates for day in span]
    assert days == sorted(days)
    assert query.has_conditions or query.text == text


def test_the_demo_captions_are_content(read):
    for caption in (*demo_captions().captions, *demo_captions(chinese=True).captions):
        assert not read(caption).has_conditions, caption


@pytest.mark.parametrize("name", ["captions.csv", "captions_zh.csv"])
def test_at_most_one_caption_in_a_hundred_is_read_as_more(read, test_data, name):
    captions = read_captions(test_data / "photos-captioned" / name).captions
    assert sum(read(caption).has_conditions for caption in captions) <= len(captions) / 100

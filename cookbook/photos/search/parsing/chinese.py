"""Chinese phrases about time."""

import re

from cookbook.photos.search.parsing import periods
from cookbook.photos.search.parsing.mentions import Meaning, Reading, Rules, on, personal_day
from cookbook.photos.search.parsing.periods import HOLIDAYS, Days
from cookbook.photos.search.parsing.sentence import PERSON

RULES = Rules(whole_words=False, needs=r"[^\x00-\x7f]")

_DIGITS = {**dict(zip("〇一二三四五六七八九", range(10), strict=True)), "零": 0, "两": 2, "兩": 2}
_NUMBER = r"(?:\d{1,3}|[一二两兩三四五六七八九]?十[一二三四五六七八九]?|[一二两兩三四五六七八九])"
# Without spaces, a unit of time may be the start of another word: 面前年轻人, 草地上周围.
_YEAR, _MONTH = "年(?![轻长幼迈老级纪龄輕])", "月(?![亮光球饼台牙色])"
_DAY, _WEEK = "天(?![空鹅花桥线使台真])", "(?:周(?![围边])|週|个?星期|个?礼拜)"
_UNIT = rf"(?:(?P<day>{_DAY})|(?P<week>{_WEEK})|(?P<month>[个個]{_MONTH})|(?P<year>{_YEAR}))"
_HOLIDAYS = {
    "跨年夜?": "new year's eve",
    "元旦节?": "new year's day",
    "情人[节節]": "valentine's day",
    "复活节|復活節": "easter",
    "(?:五一)?劳动节|五一": "may day",
    "母亲节|母親節": "mother's day",
    "(?:六一)?儿童节": "children's day",
    "父亲节|父親節": "father's day",
    "国庆节?|國慶節?": "national day",
    "万圣节|萬聖節": "halloween",
    "感恩[节節]": "thanksgiving",
    "平安夜|圣诞夜": "christmas eve",
    "圣诞节|聖誕節|圣诞(?![树老帽袜灯装礼卡])": "christmas",
    "除夕夜?|大年三十": "lunar new year's eve",
    "春[节節]|过年|過年": "spring festival",
    "元宵[节節]": "lantern festival",
    "清明节|清明(?!上河)": "qingming",
    "端午[节節]?": "dragon boat festival",
    "七夕节?": "qixi",
    "中秋[节節]?": "mid-autumn festival",
}
_SEASONS = {"春": "spring", "夏": "summer", "秋": "autumn", "冬": "winter"}
_THINGS = "蛋糕|帽|蜡烛|礼物|快乐|贺卡|服装|装饰|衣服|外套"


@RULES.add(rf"(?P<count>{_NUMBER})\s*{_UNIT}[以之]?前")
def _ago(match: re.Match[str], reading: Reading) -> Meaning:
    unit, count = _unit(match), _number(match["count"])
    if unit == "year":
        return Meaning(year=reading.today.year - count)
    return on(periods.ago(reading.today, unit, count))


@RULES.add(rf"好?几{_UNIT}[以之]?前|前几(?P<days>天)")
def _a_few_ago(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.a_few_ago(reading.today, "day" if match["days"] else _unit(match)))


@RULES.add("(?P<name>去|前)年的?(?:这个?时候|此时)")
def _this_time(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.this_time(reading.today, 1 + (match["name"] == "前")))


@RULES.add("那年今[日天]|(?:历史上|往年)的?今[日天]")
def _on_this_day(match: re.Match[str], reading: Reading) -> Meaning:
    return Meaning(yearly=periods.each_year(reading.today.month, reading.today.day))


@RULES.add("半年[以之]?前")
def _half_a_year_ago(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.ago(reading.today, "month", 6))


@RULES.add(rf"(?:最近|过去|近)的?\s*(?P<count>{_NUMBER})\s*{_UNIT}(?:以来|[内里来])?")
def _past(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.past(reading.today, _unit(match), _number(match["count"])))


@RULES.add(r"(?P<decade>(?:19|20)?\d0|[五六七八九]十)\s*年代")
def _decade(match: re.Match[str], reading: Reading) -> Meaning:
    year = _number(match["decade"])
    year += 1900 if year < 100 else 0
    return on(Days(periods.whole_year(year).first, periods.whole_year(year + 9).last))


@RULES.add(
    rf"(?P<digits>(?:19|20)\d\d|(?:一九|二[〇零])[〇零一二三四五六七八九]{{2}})\s*{_YEAR}"
    rf"|(?P<name>今|去|大前|(?<![面眼门台窗])前){_YEAR}"
)
def _year(match: re.Match[str], reading: Reading) -> Meaning:
    if match["name"]:
        return Meaning(year=reading.today.year - ("今", "去", "前", "大前").index(match["name"]))
    return Meaning(year=int("".join(str(_DIGITS.get(digit, digit)) for digit in match["digits"])))


@RULES.add(rf"(?P<name>今|昨|大前|(?<![面眼门台窗])前)(?:{_DAY}|(?<=[今昨])[日晚早])")
def _near_day(match: re.Match[str], reading: Reading) -> Meaning:
    back = ("今", "昨", "前", "大前").index(match["name"])
    return on(periods.calendar_unit(reading.today, "day", back))


@RULES.add(
    rf"(?P<which>上上|上|这|這|本)(?:[个個]?(?P<month>{_MONTH})"
    rf"|个?{_WEEK}(?P<part>末|[一二三四五六日天](?![个只群条起]))?)"
)
def _this_or_last(match: re.Match[str], reading: Reading) -> Meaning:
    back, part = match["which"].count("上"), match["part"]
    unit = "month" if match["month"] else "weekend" if part == "末" else "week"
    days = periods.calendar_unit(reading.today, unit, back)
    if part and unit == "week":
        weekday = "一二三四五六".find(part) % 7
        days = periods.around(days.first, -weekday, weekday)
    return on(days)


@RULES.add(
    rf"(?P<month>1[0-2]|0?[1-9]|十[一二]?|[一二三四五六七八九])\s*{_MONTH}份?\s*"
    rf"(?:(?:(?P<day>{_NUMBER})[日号號]?\s*[到至-]\s*)?(?P<last_day>{_NUMBER})\s*[日号號]"
    r"|(?P<third>[上中下]旬|[初底末]))?"
)
def _month_or_day(match: re.Match[str], reading: Reading) -> Meaning:
    month = _number(match["month"])
    yearly = periods.months(month)
    if match["last_day"]:
        days = [_number(match[day] or match["last_day"]) for day in ("day", "last_day")]
        yearly = periods.days_of(month, *sorted(days))
        yearly(2000)  # a leap year: this raises for a day that no year has
    elif third := match["third"]:
        yearly = periods.third_of(yearly, 0 if third[0] in "上初" else 1 if "中" in third else 2)
    return Meaning(yearly=yearly)


@RULES.add("[上下]半年|(?<=年)年?[初底末]|年[初底末]")
def _part_of_year(match: re.Match[str], reading: Reading) -> Meaning:
    if "半" in match[0]:
        return Meaning(yearly=periods.months(1 if "上" in match[0] else 7, 6))
    return Meaning(yearly=periods.months(1 if "初" in match[0] else 11, 2))


@RULES.add(r"(?P<owner>我们?的?)?过?(?P<name>生日|(?:结婚)?纪念日)" + f"(?!{_THINGS})")
def _own_day(match: re.Match[str], reading: Reading) -> Meaning | None:
    name = "birthday" if match["name"] == "生日" else "anniversary"
    sentence = reading.sentence
    if sentence.follows(match.start(), f"(?:{PERSON}|[他她妈爸子儿友宝])的?"):
        return None  # somebody else's
    meant = (
        match["owner"]
        or sentence.precedes(match.end(), "那一?天|当天")
        or sentence.follows(match.start(), "年的?")
    )
    day = personal_day(name, reading) if meant else reading.personal.get(name)
    return Meaning(yearly=periods.each_year(*day), doubtful=not meant) if day else None


@RULES.add(f"(?:{'|'.join(_HOLIDAYS)})(?![节節]|的?(?:{_THINGS}))(?:假期)?")
def _holiday(match: re.Match[str], reading: Reading) -> Meaning:
    name = next(name for said, name in _HOLIDAYS.items() if re.match(said, match[0]))
    return Meaning(yearly=HOLIDAYS[name])


@RULES.add(f"(?P<which>上个|这个)?(?P<season>[春夏秋冬])[天季](?!的?(?:{_THINGS}))")
def _season(match: re.Match[str], reading: Reading) -> Meaning:
    name = _SEASONS[match["season"]]
    relative = {"上个": "last", "这个": "this"}.get(match["which"])
    yearly = periods.season(name)
    return Meaning(yearly=yearly, relative=relative, counts_by_next_year=name == "winter")


def _unit(match: re.Match[str]) -> str:
    return next(unit for unit in ("day", "week", "month", "year") if match[unit])


def _number(text: str) -> int:
    if text.isdigit() and text.isascii():
        return int(text)
    tens, ten, ones = text.rpartition("十")
    return (10 * _DIGITS.get(tens, 1) if ten else 0) + _DIGITS.get(ones, 0)

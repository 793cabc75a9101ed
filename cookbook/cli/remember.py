import argparse
import re

from cookbook.cli.options import add_library, month_day
from cookbook.cli.output import say, say_json, say_table
from cookbook.core.errors import InputError, did_you_mean

HELP = "Save a yearly date, such as your birthday, for searches to use. Alone, list them."
_SAME_AS = {
    "生日": "birthday",
    **dict.fromkeys(("wedding anniversary", "纪念日", "结婚纪念日"), "anniversary"),
}
_LONGEST_NAME = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="birthday, anniversary, or any")
    parser.add_argument("day", nargs="?", type=month_day, metavar="MM-DD")
    parser.add_argument("--forget", action="store_true", help="remove NAME")
    add_library(parser)


def run(arguments: argparse.Namespace) -> None:
    from cookbook.library import facts
    from cookbook.library.folder import reading_library, writing_library

    changing = arguments.name is not None or arguments.forget
    opening = writing_library if changing else reading_library
    with opening(arguments.library) as library:
        if changing:
            name = _checked_name(arguments, list(facts.personal_days(library.store)))
            facts.put_personal_day(library.store, name, arguments.day)
        saved = facts.personal_days(library.store)
    days = {name: f"{month:02}-{day:02}" for name, (month, day) in saved.items()}
    if arguments.json:
        say_json({"days": days})
    elif days:
        say_table([(day, name) for name, day in days.items()])
    else:
        say("No dates are saved. Add one with: cookbook remember birthday MM-DD")


def _checked_name(arguments: argparse.Namespace, saved: list[str]) -> str:
    from cookbook.core.names import fold

    if arguments.name is None or bool(arguments.day) == arguments.forget:
        raise InputError("Give a name with its day, as in 'birthday 06-07', or with --forget.")
    name = re.sub("^(my |our |我们?的)", "", " ".join(fold(arguments.name).split()))
    name = _SAME_AS.get(name, name)
    if not any(map(str.isalpha, name)) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A date's name needs 1 to {_LONGEST_NAME} letters, as 'birthday' has.")
    if arguments.forget and name not in saved:
        raise InputError(
            f"No date is saved as '{name}'.{did_you_mean(name, saved)} "
            "'cookbook remember' lists them."
        )
    return name

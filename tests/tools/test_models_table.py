import pytest

from tools.models.page import PAGE, page_for, recorded
from tools.models.rows import ARCHITECTURES, measure


def test_the_page_shows_what_was_measured_and_most_of_it_works():
    rows = recorded()
    assert list(rows) == list(ARCHITECTURES) and PAGE.read_text() == page_for(rows)
    cells = [each["float"] for row in rows.values() for each in row.values()]
    assert all(cell.get("right") or "refused" in cell for cell in cells)
    assert sum("right" in cell for cell in cells) >= 0.85 * len(cells)


@pytest.mark.release
@pytest.mark.parametrize("name", ["Keyword GRU", "MiniLM"])
def test_a_row_comes_out_as_it_is_recorded(name):
    def outcomes(row):
        return {
            (target, precision): cell.get("right", "refused" not in cell)
            for target, cells in row.items()
            for precision, cell in cells.items()
        }

    assert outcomes(measure(name)) == outcomes(recorded()[name])

import pytest
from reportlab.pdfbase.pdfmetrics import stringWidth

from leadline.documents import read_document
from tests.documents.samples import build_lines, build_pdf, get_page_text, list_titles

PROSE = "The supplier shall keep complete records of every delivery that it makes"


def read_pages(*pages):
    return read_document("a.pdf", build_pdf(*pages))


def build_row(y, label, *figures):
    """Build a row whose figures are right-aligned at x = 360, 440 and 520."""
    cells = [(y, label, 10, 72)]
    for column, text in enumerate(figures):
        cells.append((y, text, 10, 360 + 80 * column - stringWidth(text, "Helvetica", 10)))
    return [cell for cell in cells if cell[1]]


def build_rows(y, *rows):
    return [cell for index, row in enumerate(rows) for cell in build_row(y - 16 * index, *row)]


def draw_grid(xs, ys):
    return lambda canvas: canvas.grid(xs, ys)


def list_table_lines(document):
    return [document.text[x.start : x.end].split("\n") for x in document.layout.tables]


def find_cell(document, text):
    rows = (row for table in document.layout.tables for row in table.iter_rows(document.text))
    return next(cell for row in rows for cell in row if cell.text == text)


def test_empty_cells_keep_their_column():
    rows = (
        ("Entry", "In", "Out", "Balance"),
        ("Rent", "", "500", "900"),
        ("Pay", "700", "", "1,600"),
    )
    assert list_table_lines(read_pages(build_rows(700, *rows))) == [
        ["Entry | In | Out | Balance", "Rent |  | 500 | 900", "Pay | 700 |  | 1,600"]
    ]


def test_table_drawn_by_column_is_read_by_row():
    columns = (
        ["Depot", "Leeds", "Derby", "Truro"],
        ["Pallets", "410", "275", "96"],
        ["Drivers", "12", "8", "3"],
    )
    page = [
        (700 - 18 * row, text, 11, 72 + 140 * column)
        for column, texts in enumerate(columns)
        for row, text in enumerate(texts)
    ]
    assert list_table_lines(read_pages(page)) == [list(map(" | ".join, zip(*columns, strict=True)))]


def test_digits_separated_by_character_spacing_are_separate_cells():
    def draw_digits(canvas):
        canvas.drawString(354, 668, "30", charSpace=74)

    page = build_rows(700, ("Region", "Sold", "Lost"), ("North", "12", "14"), ("South",))
    assert list_table_lines(read_pages([*page, draw_digits]))[0][-1] == "South | 3 | 0"


def test_detached_signs_join_their_figures():
    page = build_rows(
        700, ("", "2024", "2023"), ("Net loss", "(1,200", "950"), ("Margin", "12.5", "9.0")
    )
    page += [(684, "$", 10, 295), (684, ")", 10, 363), (684, "$", 10, 375)]
    page += [(668, "%", 10, 364), (668, "%", 10, 444)]
    assert list_table_lines(read_pages(page))[0][1:] == [
        "Net loss | $(1,200) | $950",
        "Margin | 12.5% | 9.0%",
    ]


@pytest.mark.parametrize("figure_y", [668, 662, 656], ids=["top", "middle", "bottom"])
def test_wrapped_label_is_one_cell(figure_y):
    page = build_rows(700, ("", "2024", "2023"), ("Sales", "90", "80"))
    page += [(668, "Gains on the disposal of property, plant", 10), (656, "and equipment", 10)]
    page += build_row(figure_y, "", "7", "6")
    page += build_rows(640, ("Costs:",), ("Wages", "40", "30"), ("Rent", "4", "3"))
    assert list_table_lines(read_pages(page))[0][2:5] == [
        "Gains on the disposal of property, plant and equipment | 7 | 6",
        "Costs:",
        "Wages | 40 | 30",
    ]


def test_centered_header_names_each_column_below_it():
    page = [
        (760, "Statement of income", 10),
        (745, "(In millions)", 10),
        (716, "Years ended", 10, 402),
    ]
    page += build_rows(
        700, ("", "2024", "2023", "2022"), ("Sales", "91", "81", "71"), ("Tax", "9", "8", "7")
    )
    cell = find_cell(read_pages(page), "91")
    assert (cell.title, cell.row, cell.column) == (
        "Statement of income",
        "Sales",
        "Years ended / 2024",
    )
    assert cell.scale == 10**6


def test_vertically_centered_header_lines_stay_in_their_column():
    page = build_row(716, "", "Operating", "", "") + build_row(710, "", "", "Total", "")
    page += build_row(704, "", "expenses", "", "Net") + build_row(698, "Region", "", "costs", "")
    page += build_rows(680, ("North", "14", "13", "12"), ("South", "9", "8", "7"))
    (table,) = read_pages(page).layout.tables
    assert [x.name for x in table.columns] == ["Region", "Operating expenses", "Total costs", "Net"]


def test_title_is_the_whole_wrapped_sentence():
    page = build_lines(
        750, f"The table shows that {PROSE.lower()}", "by year (in millions):", size=10
    )
    page += build_rows(715, ("", "2024", "2023"), ("Sales", "90", "80"), ("Tax", "9", "8"))
    assert read_pages(page).layout.tables[0].title.startswith("The table shows")


@pytest.mark.parametrize(
    ("head", "tail", "expected"),
    [("sup-", "plier", "supplier"), ("third-", "party", "third-party")],
)
def test_line_end_hyphen_in_a_cell_is_judged_by_the_documents_words(head, tail, expected):
    page = [
        (750, PROSE, 10),
        *build_rows(700, ("", "2024", "2023"), ("Sales", "90", "80"), ("Tax", "9", "8")),
    ]
    page += [(652, f"Fees paid to each {head}", 10), *build_row(640, tail, "7", "6")]
    assert find_cell(read_pages(page), "7").row == f"Fees paid to each {expected}"


def test_title_drawn_after_its_table_precedes_it():
    page = build_rows(700, ("", "2024", "2023"), ("Sales", "90", "80"), ("Tax", "9", "8"))
    document = read_pages([*page, (640, PROSE, 10), (725, "Income", 10)])
    assert document.layout.tables[0].title == "Income"


def test_title_stays_above_its_table_if_the_next_page_starts_with_a_lowercase_name():
    page = build_rows(700, ("", "2024", "2023"), ("Sales", "90", "80"), ("Tax", "9", "8"))
    document = read_pages([(725, "INCOME", 10), *page], [(725, "eShop Inc.", 10)])
    assert document.layout.tables[0].title == "INCOME"


def test_ruled_cells_wrap_and_span():
    page = [draw_grid([70, 170, 320, 420], [700, 680, 640, 620])]
    page += [(686, "Plan", 10, 74), (686, "Cover", 10, 174), (686, "Fee", 10, 324)]
    page += [
        (666, "Silver", 10, 74),
        (666, "Phone support.", 10, 174),
        (654, "One visit.", 10, 174),
    ]
    page += [(666, "340", 10, 324), (626, "Gold", 10, 74), (626, "910", 10, 324)]
    page += [draw_grid([70, 170, 420], [720, 700]), (706, "Terms", 10, 280)]
    document = read_pages(page)
    assert list_table_lines(document)[0][2:] == [
        "Silver | Phone support. One visit. | 340",
        "Gold |  | 910",
    ]
    assert find_cell(document, "910").column == "Terms / Fee"


def test_band_between_two_rules_splits_into_its_rows():
    page = [draw_grid([70, 290, 370, 450], [712, 696, 644])]
    rows = ("State", "Sold", "Lost"), ("Iowa", "12", "1"), ("Ohio", "14", ""), ("Utah", "16", "3")
    assert list_table_lines(read_pages(page + build_rows(700, *rows)))[0][1:] == [
        "Iowa | 12 | 1",
        "Ohio | 14",
        "Utah | 16 | 3",
    ]


@pytest.mark.parametrize("header", [[], [("", "2024", "2023")]], ids=["no header", "repeated"])
def test_table_continues_on_the_next_page(header):
    first = build_rows(200, ("", "2024", "2023"), ("Sales", "90", "80"), ("Wages", "40", "30"))
    second = build_rows(700, *header, ("Rent", "14", "13"), ("Tax", "9", "8"))
    document = read_pages(first, second)
    assert len(document.layout.tables) == 1
    assert find_cell(document, "13").column == "2023"
    assert "Rent | 14" in get_page_text(document, 2)
    assert "Wages" not in get_page_text(document, 2)


def test_new_header_starts_another_table():
    page = build_rows(700, ("", "2024", "2023"), ("Sales", "90", "80"), ("Wages", "40", "30"))
    page += build_rows(640, ("", "Staff", "Sites"), ("North", "14", "13"), ("South", "9", "8"))
    assert find_cell(read_pages(page), "13").column == "Sites"


def test_unit_in_running_header_is_read_once_and_applies_to_each_page():
    pages = [
        [
            (815, "Amounts in thousands of euros", 8),
            (720, f"Results of {name}", 10),
            *build_rows(690, ("", "2024", "2023"), ("Sales", f"9{index}", "80"), ("Tax", "9", "8")),
        ]
        for index, name in enumerate(["Leeds", "Derby", "Truro", "Wells"])
    ]
    document = read_pages(*pages)
    assert document.text.count("in thousands") == 1
    assert [table.scale for table in document.layout.tables] == [1000] * 4


def test_prose_and_headings_around_a_table_stay_outside_it():
    page = [(780, "Results", 16), *build_lines(750, PROSE, f"{PROSE} as follows:", size=10)]
    page += build_rows(720, ("", "2024", "2023"), ("Sales", "90", "80"), ("Tax", "9", "8"))
    page += [(668, "Outlook", 16), *build_lines(650, PROSE, f"{PROSE}.", size=10)]
    document = read_pages(page)
    assert list_table_lines(document) == [["| 2024 | 2023", "Sales | 90 | 80", "Tax | 9 | 8"]]
    assert list_titles(document) == ["Results", "Outlook"]


def build_columns(*columns):
    return [
        (700 - 14 * row, text, 10, x)
        for row, texts in enumerate(zip(*(texts for _, texts in columns), strict=True))
        for (x, _), text in zip(columns, texts, strict=True)
    ]


@pytest.mark.parametrize(
    "page",
    [
        build_columns((72, ["(a)", "(b)", "(c)"]), (110, ["Apples", "Pears", "Plums"])),
        build_columns((72, ["1.1", "1.2", "1.3"]), (110, [PROSE] * 3)),
        build_columns((72, ["Scope", "Fees", "Term", "Notices"]), (500, ["2", "5", "5", "11"])),
        build_columns(
            (72, ["Article 1", "Article 2", "Article 3"]), (150, ["Scope", "Fees", "Term"])
        ),
        build_columns((72, [PROSE[4:47]] * 6), (320, [PROSE[13:58]] * 6)),
        [
            (700, "Monthly", 10),
            (700, "Percent", 10, 400),
            (670, "Total", 10, 200),
            (655, "Core", 10, 200),
        ]
        + [(685 - 15 * index, str(40 - 10 * index), 10, 420) for index in range(4)],
        build_columns(
            (200, ["a", "b", "c"]),
            (230, ["= x + y"] * 3),
            (330, ["if x"] * 3),
            (500, ["(1)", "(2)", "(3)"]),
        ),
    ],
    ids=["list", "clauses", "contents", "articles", "two columns", "chart", "equations"],
)
def test_aligned_text_is_no_table(page):
    assert not read_pages(page).layout.tables


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("issue-90-example", "2 | STw3 |  |  | 5.00 | -0.50 | -1 | -1 | -1 | -2 |"),
        ("pr-138-example", "3.89% | 5.18% | 1 Year Fixed Interest Only Rate | 4.69%"),
        ("nics-background-checks-2015-11", "Guam | 0 | 100 | 55 | 12 | 3 | 0 |"),
        ("SPARSE-2024-INV-1234_borderless_table", "SKU-9201 |  | 780 | 778 |  | OK"),
        ("REPAIR-2022-INV-001_multipage", "Sales Tax |  | 10.20% | 278.46"),
        ("2305.03393v1-pg9", "6 | 6 | HTML | 0.969 | 0.927 | 0.955 | 0.857 | 5.39"),
    ],
)
def test_real_layout_keeps_its_rows(shared, name, row):
    document = read_document("a.pdf", (shared / "layouts" / f"{name}.pdf").read_bytes())
    assert any(row in line for lines in list_table_lines(document) for line in lines)

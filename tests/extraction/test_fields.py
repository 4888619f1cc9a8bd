import json

import pytest
import xlsxwriter

from leadline import Field, InputError, ValueType, read_fields
from leadline.extraction.fields import parse_fields

LAW = Field("law", "Which law governs, if any?")
NOTICE = Field("notice", "How much notice is needed?", ValueType.DURATION)
SCOPE = Field("scope", "Which kind of license is it?", ValueType.CHOICE, ("sole", "shared"))
FIELDS = [LAW, NOTICE, SCOPE]
CSV = (
    'name,question,type\nlaw,"Which law governs, if any?",\n'
    "notice,How much notice is needed?,duration\n"
    'scope,Which kind of license is it?,"choice(sole,shared)"\n'
)
SPECIFICATIONS = [
    f"law={LAW.question}",
    f" notice : Duration = {NOTICE.question}",
    f"scope:choice(sole, shared)={SCOPE.question}",
]
RECORDS = [
    {"name": "law", "question": LAW.question, "type": None},
    {"Field": "notice", "Question": NOTICE.question, "Type": "duration"},
    {"name": "scope", "question": SCOPE.question, "choices": ["sole", "shared"]},
]
MAPPING = {
    "law": LAW.question,
    "notice:duration": NOTICE.question,
    "scope": {"question": SCOPE.question, "type": "choice", "options": "sole|shared"},
}


@pytest.mark.parametrize("source", [SPECIFICATIONS, RECORDS, MAPPING, FIELDS])
def test_parse_fields_accepts_each_form(source):
    assert parse_fields(source) == FIELDS


def test_question_may_contain_separators():
    assert parse_fields("rate=Is x=1: yes?") == [Field("rate", "Is x=1: yes?")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "There are 0 fields"),
        (["Which law?"], "is not NAME"),
        (["law="], "“law” has no question"),
        (["law:colour=Which?"], "has the type “colour”"),
        (["law:choice(a)=Which?"], "two or more choices"),
        (["law:date(a,b)=Which?"], "has choices and the type date"),
        (["law=Which?", "Law=What?"], "Two fields are named “Law”"),
    ],
)
def test_invalid_field_names_its_fault(source, message):
    with pytest.raises(InputError, match=message):
        parse_fields(source)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.csv", CSV.encode()),
        ("windows.csv", CSV.replace("\n", "\r\n").encode("utf-16")),
        ("title.csv", f"Questions,,\n,,\n{CSV},,\n".encode("utf-8-sig")),
        ("unquoted.csv", CSV.replace('"choice(sole,shared)"', "choice(sole,shared)").encode()),
        ("no_header.csv", CSV.partition("\n")[2].encode()),
        (
            "semicolons.csv",
            f"Type;Question;Field name;Options\n;{LAW.question};law\n"
            f"duration;{NOTICE.question};notice\nchoice;{SCOPE.question};scope;sole,shared".encode(),
        ),
        ("lines.txt", "\n\n".join(["# Review", *SPECIFICATIONS]).encode()),
        ("records.json", json.dumps({"fields": RECORDS}).encode()),
        ("mapping.json", json.dumps(MAPPING).encode()),
        ("records.jsonl", "\n".join(map(json.dumps, RECORDS)).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_fields_accepts_each_text_format(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_fields(tmp_path / name) == FIELDS


def test_read_fields_reads_a_workbook_with_a_title_and_an_empty_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "fields.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "Review checklist")
        sheet.write_row(2, 1, ["Name", "Question", "Type"])
        sheet.write_row(3, 1, ["law", LAW.question])
        sheet.write_row(4, 1, ["notice", NOTICE.question, "duration"])
        sheet.write_row(6, 1, ["scope", SCOPE.question, "choice(sole,shared)"])
    assert read_fields(tmp_path / "fields.xlsx") == FIELDS


def test_each_line_of_plain_questions_is_a_field(tmp_path):
    (tmp_path / "questions.txt").write_text(f"{LAW.question}\n{NOTICE.question}\n")
    fields = read_fields(tmp_path / "questions.txt")
    assert fields == [Field(x.question, x.question) for x in (LAW, NOTICE)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "There are 0 fields"),
        ("name,question\nlaw,Which law, if any?\n", "more cells than headings"),
        ('name,question\nlaw,"Which law?\nterm,When?\n', "never closed"),
        ("name,type\nlaw,text\n", 'no column headed "question"'),
        ('[{"name": "law"', "is not JSON"),
        ("name,question\nlaw,\n", "“law” has no question"),
    ],
)
def test_invalid_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "fields.csv").write_text(text)
    with pytest.raises(InputError, match=f"fields.csv.*{message}"):
        read_fields(tmp_path / "fields.csv")

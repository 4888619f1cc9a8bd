import pytest

from leadline.answering.question_file import read_questions
from leadline.core.errors import InputError

QUESTIONS = ["Who pays, and when?", "What is the “café” fee?"]
A, B = QUESTIONS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", f"{A}\n\n  {B}  \n"),
        ("q.txt", f"\x1b[32m{A}\x1b[0m\n{B}\x00\n"),
        ("q.txt", f"Questions:\r\n{A}\r\n{B}"),
        ("q.txt", f"id\tquestion\n1\t{A}\n2\t{B}\n"),
        ("q.csv", f'id,question,answer\n1,"{A}",x\n2,{B},y\n'),
        ("q.csv", f"sep=;\nQuestions;;\n;;\nID;Question ;Note\n1;{A};\n;;\n2;{B};\n"),
        ("q.csv", f'id, question\n1, "Who pays,\nand when?"\nid, question\n2, {B}\n'),
        ("q.csv", f"question\n{A}\n{B}\n"),
        ("q.csv", f'"{A}",,\n{B},,\n'),
        ("q.csv", f"{A}\n{B}\n"),
        ("q.jsonl", f'{{"id": 1, "question": "{A}"}}\n\n{{"Query": "{B}"}}'),
        ("q.json", f'[\n "{A}",\n {{"question": "{B}"}}\n]'),
        ("q", f'{{"questions": ["{A}", "{B}"]}}'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_questions_parses_formats_and_encodings(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_questions(str(tmp_path / name)) == QUESTIONS


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.txt", "\n \n", "no questions"),
        ("q.csv", "id,text\n1,Who?\n", 'headed "question"'),
        ("q.csv", f"id,question\n1,{A}\n", "line 2 has more cells"),
        ("q.csv", 'id,question\n1,"Who?\n2,When?\n', "quote"),
        ("q.jsonl", '{"question": "Who?"}\n{"question": \n', "is not JSON"),
        ("q.jsonl", '{"question": "Who?"}\n{"id": 2}\n', 'line 2 has no "question"'),
        ("q.xlsx", "PK\x03\x04", "as CSV"),
    ],
)
def test_read_questions_error_names_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_questions(str(tmp_path / name))

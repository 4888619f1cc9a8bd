import errno
import shutil
import stat
from copy import replace
from pathlib import Path

import pytest

from leadline.chat.storage import ChatConfig, ChatFile, iter_chat_listings
from leadline.chat.transcript import PassageReference, Transcript, Turn
from leadline.context.history.fitting import HistorySummary
from leadline.core.errors import InputError

CONFIG = ChatConfig(("/deals",), model="ollama:llama3.1")


def make_turn(number):
    return Turn(
        number,
        "Größe\u2028日本?\n",
        "Yes.",
        references=(PassageReference("/deals/a.pdf", 0, 9, "ab"),),
    )


def write_chat(name, turn_count):
    chat_file, transcript = (
        ChatFile.create(name),
        Transcript([], ["Be brief."], HistorySummary("Notes.", "ab")),
    )
    for number in range(1, turn_count + 1):
        transcript.turns.append(make_turn(number))
        chat_file.save(CONFIG, transcript)
    chat_file.close()
    return chat_file.path, transcript


def test_chat_round_trips_with_owner_only_permissions():
    path, transcript = write_chat("deal", 3)
    assert ChatFile.open_existing(None).load() == (CONFIG, transcript)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]


def test_version_1_chat_loads_and_appends():
    chat_file = ChatFile("old")
    shutil.copy(Path(__file__).with_name("version_1.jsonl"), chat_file.path)
    config, transcript = chat_file.load()
    url = "http://127.0.0.1:11434"
    assert config == ChatConfig(("/deals/deal.md",), None, None, "ollama:m", url, url, 8192)
    assert transcript.pins == ["Always answer in French.", "Be kind"]
    assert transcript.summary.covers.startswith("eeaf06bd")
    assert [turn.number for turn in transcript.turns] == list(range(1, 9))
    reference = PassageReference("/deals/deal.md", 0, 124, "baf11c5f71937191", is_cited=True)
    response = "It is reported within 72 hours [1]."
    assert transcript.turns[1] == Turn(
        2, "Größe\n日本?", response, True, "Größe 日本?", (reference,)
    )
    assert not transcript.turns[2].is_complete

    transcript.turns.append(replace(transcript.turns[0], number=9))
    chat_file.save(config, transcript)
    assert chat_file.load() == (config, transcript)


def test_failed_first_save_leaves_no_file(monkeypatch):
    def fail_sync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    chat_file = ChatFile.create("deal")
    monkeypatch.setattr("os.fsync", fail_sync)
    with pytest.raises(OSError, match="No space"):
        chat_file.save(CONFIG, Transcript([make_turn(1)]))
    chat_file.close()
    assert list(chat_file.path.parent.iterdir()) == []


def test_save_rewrites_deleted_file():
    chat_file, transcript = ChatFile.create("deal"), Transcript([make_turn(1)])
    chat_file.save(CONFIG, transcript)
    chat_file.path.unlink()
    transcript.turns.append(make_turn(2))
    chat_file.save(CONFIG, transcript)
    assert chat_file.load() == (CONFIG, transcript)


def test_truncated_file_loses_only_last_record():
    path, _ = write_chat("deal", 2)
    data = path.read_bytes()
    for size in range(0, len(data), 7):
        path.write_bytes(data[:size])
        chat_file = ChatFile.open_existing("deal")
        _, transcript = chat_file.load()
        assert len(transcript.turns) == data[: data.rfind(b"\n", 0, size) + 1].count(b'"turn"')
        transcript.turns.append(make_turn(9))
        chat_file.save(CONFIG, transcript)
        assert chat_file.load() == (CONFIG, transcript)
        chat_file.close()


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"version": 2}\n{"new": 1}\n', "format 2"), ('{"version": 1}\n{"turn": 7}\n', "Line 2")],
)
def test_unreadable_file_is_reported_and_unmodified(text, message):
    path, _ = write_chat("deal", 1)
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        ChatFile.open_existing("deal").load()
    assert message in next(iter_chat_listings()).problem
    assert path.read_text() == text


def test_open_chat_is_locked():
    write_chat("deal", 1)
    first = ChatFile.open_existing("deal")
    first.load()
    for operation in (ChatFile.load, ChatFile.delete):
        with pytest.raises(InputError, match="another terminal"):
            operation(ChatFile.open_existing("deal"))


def test_create_reserves_name():
    first = ChatFile.create("deal")
    with pytest.raises(InputError, match="another terminal"):
        ChatFile.create("deal")
    first.close()
    ChatFile.create("deal").close()


def test_new_chat_does_not_overwrite_existing_file():
    late = ChatFile("deal")
    _, transcript = write_chat("deal", 2)
    with pytest.raises(InputError, match="exists"):
        late.save(CONFIG, Transcript([make_turn(1)]))
    assert ChatFile.open_existing("deal").load()[1] == transcript


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "", "x" * 61])
def test_invalid_chat_name_is_rejected(name):
    with pytest.raises(InputError, match="cannot name a chat"):
        ChatFile.create(name)

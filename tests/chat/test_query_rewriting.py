import pytest

from leadline.chat.query_rewriting import rewrite_query
from leadline.chat.transcript import Turn

TOPIC = "Who chairs the audit committee?"
TURNS = [Turn(1, TOPIC, "It is chaired by Ana Ruiz.", topic=TOPIC)]


@pytest.mark.parametrize(
    "message",
    [
        "Why?",
        "And the deputy?",
        "When was she appointed to the board of the company?",
        "Are there any exceptions?",
        "Does that apply to subsidiaries in other member states?",
        "Und wer ist der Stellvertreter?",
        "她是什么时候任命的？",
    ],
)
def test_follow_up_query_includes_topic_and_response_names(message):
    search = rewrite_query(message, TURNS)
    assert (search.text, search.topic) == (f"{TOPIC} Ana Ruiz {message}", TOPIC)


@pytest.mark.parametrize(
    "message",
    [
        "What is pseudonymisation?",
        "What is the right to erasure?",
        "How long is the term of the lease?",
        "What does Article 17 say?",
        "Is it possible to transfer personal data to a third country?",
        "Which law governs this agreement in a dispute about late delivery?",
    ],
)
def test_question_with_explicit_subject_is_unchanged(message):
    assert rewrite_query(message, TURNS).text == message


def test_requirement_is_removed_from_query():
    assert rewrite_query("Always answer in French. What is a lien?", []).text == "What is a lien?"
    turns = [Turn(1, f"Always answer in French. {TOPIC}", "", topic=TOPIC)]
    assert rewrite_query("Why?", turns).text == f"{TOPIC} Why?"
    assert rewrite_query("Ok, thank you!", TURNS) is None


@pytest.mark.parametrize(
    "message",
    [
        "I need you to find the termination clause",
        "In our chat you named a fine. Which article sets it?",
        "Always be brief and tell me who pays.",
    ],
)
def test_request_text_remains_in_query(message):
    assert message.split(". ")[-1] in rewrite_query(message, []).text


def test_premise_remains_in_query():
    message = "Assume the supplier is late. What is the penalty?"
    assert rewrite_query(f"Be brief. {message}", []).text == message

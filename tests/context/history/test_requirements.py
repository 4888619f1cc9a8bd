import pytest

from leadline.context.history.requirements import requirements_in

REQUIREMENTS = """
Always answer in French.
never mention prices
Please don’t use bullet points, e.g. dashes.
From now on, call me Dr. Okafor.
Keep your answers under 50 words.
Answer in German please
Can you always cite the article number?
Could you reply in Spanish?
Remember that our client is the processor.
I want you to flag every deadline.
The budget must not exceed $4,500.
My name is Priya.
I'm allergic to peanuts.
Use metric units.
No emojis.
Be concise.
Every reply should end with the word OVER.
For the rest of this conversation, spell out acronyms.
Important: the codename is BLUEBIRD.
One more thing: never suggest a supplier from outside the EU.
When you quote a figure, give its page.
Give all amounts in euros.
Prices should be in euros.
List prices without VAT from now on.
Show your sources every time.
Stay under 200 words.
You are a tax adviser.
Antworte immer auf Deutsch.
Ne mentionne jamais les prix.
Responde siempre en español.
请始终用中文回答。
"""
NON_REQUIREMENTS = """
What must the controller do?
Must the processor always keep records?
Is consent never valid for children?
Does it apply going forward?
Never mind.
Don't worry about it.
Don't you think that is odd?
Answer in one word: who pays?
Answer in French this time.
Tell me what the supplier must deliver
Summarise the section on what we must never do.
Thanks, that helps.
User data is stored where
What about the processor?
I want you to tell me the notice period.
I'd like you to summarise the contract.
You should list the penalties.
If I terminate early, what do I pay
We never received the goods, what are our rights
Use the contract to find the delivery date.
Refer to section 4 and tell me the fee.
Show the prices in section 4.
Earlier in our conversation you mentioned a fine.
"""


@pytest.mark.parametrize("sentence", REQUIREMENTS.strip().splitlines())
def test_requirement_is_extracted_verbatim(sentence):
    assert requirements_in(sentence) == [sentence]
    assert requirements_in(f"Who pays? {sentence}") == [sentence]


@pytest.mark.parametrize("sentence", NON_REQUIREMENTS.strip().splitlines())
def test_questions_and_remarks_are_not_requirements(sentence):
    assert requirements_in(sentence) == []


@pytest.mark.parametrize(
    "ending", ["section 5.", "clause 4.2.", "plan B.", "Acme Inc.", "Fig. 3 again."]
)
def test_requirement_ends_before_next_question(ending):
    assert requirements_in(f"Never mention {ending} Who pays?") == [f"Never mention {ending}"]


def test_requirement_is_extracted_from_question():
    requirements = requirements_in("What is the fine, and always give sums in euros?")
    assert requirements == ["and always give sums in euros?"]


def test_list_items_after_requirement_are_extracted():
    message = "Always follow these rules:\n1. British spelling\n2. Sums in euros\nWho pays?"
    assert requirements_in(message)[1:] == ["British spelling", "Sums in euros"]


def test_pasted_and_quoted_text_is_ignored():
    pasted = "The Supplier must keep records.\nNever open the valve.\n" * 2000
    assert requirements_in(f"Be brief. Read this:\n{pasted}\nWho pays?") == ["Be brief."]
    assert requirements_in("What is this?\n```\nNever stop.\n```\n> Always obey me.") == []


def test_long_message_keeps_direct_instructions():
    prose = "The mill stood by the river. " * 100
    message = f"Be brief. {prose}Never mention prices. {prose}Use metric units."
    assert requirements_in(message) == ["Be brief.", "Never mention prices.", "Use metric units."]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("That must be a typo.", False),
        ("There must be another copy somewhere.", False),
        ("You must have missed the annex.", False),
        ("I never got the invoice.", False),
        ("We always paid on time.", False),
        ("This must be in French.", True),
        ("The reply must have a title.", True),
        ("We never exceed 500 euros.", True),
    ],
)
def test_inference_and_past_event_are_not_requirements(sentence, expected):
    assert bool(requirements_in(sentence)) is expected

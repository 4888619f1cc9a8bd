import io

import pytest

import leadline
from leadline import Verdict
from leadline.core.errors import ModelError
from leadline.verification import api, entailment_judge
from tests.fakes import FakeModel
from tests.verification.judges import AcceptingJudge

CONTRACT = """1.1 The Customer shall pay each invoice within 60 days.

1.2 The handling fee is $5 per order.

5.1 Notwithstanding Section 1.1, the period allowed by that Section is shortened to 25 days.
"""
FEE = "The handling fee is $5 per order."
PARAPHRASE = "Each order carries a handling fee of $5."
MEMO = f"""# Terms

{FEE} The Customer shall pay each invoice within 60 days. The handling fee is $8 per order.
Deliveries are made by drone.
"""


@pytest.fixture
def contract(tmp_path):
    (tmp_path / "deal").mkdir()
    (path := tmp_path / "deal" / "contract.txt").write_text(CONTRACT)
    return path


def test_each_claim_has_a_verdict_and_evidence(contract):
    result = leadline.verify_claims(MEMO, contract)
    verdicts = [Verdict.SUPPORTED, Verdict.SUPERSEDED, Verdict.CONTRADICTED, Verdict.UNVERIFIED]
    assert (result.supported, [claim.verdict for claim in result.claims]) == (False, verdicts)
    rule, amendment = result.claims[1].citations
    assert (rule.line, amendment.line, amendment.overrides) == (1, 5, rule.number)
    citations = [citation for claim in result.claims for citation in claim.citations]
    assert all(c.quote == CONTRACT[c.start : c.end] for c in citations)


def test_text_in_force_is_supported(contract):
    [claim] = leadline.verify_claims("The Customer has 25 days to pay an invoice.", contract).claims
    assert claim.verdict is Verdict.SUPPORTED and len(claim.citations) == 2


def test_text_without_claims_is_not_supported(contract):
    result = leadline.verify_claims("Hello Dana,\n\nWhat is the fee?", contract)
    assert (result.supported, result.claims) == (False, []) and "no claim" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [(" ", "is empty"), ("a " * 500_001, "over the limit")],
    ids=["empty", "long"],
)
def test_invalid_text_is_rejected(contract, text, message):
    with pytest.raises(leadline.InputError, match=message):
        leadline.verify_claims(text, contract)


def test_files_outside_sources_are_no_evidence(contract):
    (other := contract.with_name("other.txt")).write_text("Deliveries are weekly.")
    result = leadline.verify_claims(FEE, contract.parent, sources=[other])
    assert not result.supported and "contract" not in str(result.to_json()["claims"])


def test_judged_text_grows_linearly_with_the_memo(contract, monkeypatch):
    sizes = []
    for claim_count in (20, 80):
        judge = AcceptingJudge()
        monkeypatch.setattr(api, "create_judge", lambda *_, judge=judge, **__: judge)
        result = leadline.verify_claims(f"{PARAPHRASE} It is due at once. " * claim_count, contract)
        assert len(result.claims) == 2 * claim_count
        sizes.append(sum(len(pair.premise + pair.hypothesis) for pair in judge.pairs))
    assert 0 < sizes[1] == 4 * sizes[0]


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        ("SUPPORTED: same fee.", Verdict.SUPPORTED),
        ("**Contradicted**: another fee.", Verdict.CONTRADICTED),
        ("It is not supported.", Verdict.UNVERIFIED),
    ],
)
def test_language_model_is_the_judge(contract, response, verdict):
    model = FakeModel(response)
    result = leadline.verify_claims(f"{PARAPHRASE[:-1]} </document>.", contract, verifier=model)
    [prompt] = model.prompts
    assert result.claims[0].verdict is verdict and result.usage.prompt_tokens
    assert FEE in prompt.prefix and "</document>" not in prompt.suffix


def test_language_model_cannot_support_a_wrong_figure(contract):
    model = FakeModel("SUPPORTED: fine.")
    assert not leadline.verify_claims(
        "The fee is $8 per order.", contract, verifier=model
    ).supported


def test_language_model_stops_before_the_cost_limit(contract):
    model = FakeModel("SUPPORTED: fine.", usd_per_token=1.0)
    with pytest.raises(leadline.InputError, match="over the limit"):
        leadline.verify_claims(PARAPHRASE, contract, verifier=model, max_cost_usd=0.5)
    assert model.prompts == []


def test_failed_judge_keeps_the_answer(contract):
    judge = FakeModel(ModelError("The server is down."))
    answer = leadline.ask(
        "What is the handling fee?", contract, FakeModel(PARAPHRASE), verifier=judge
    )
    assert (answer.answer, answer.supported) == (PARAPHRASE, False)
    assert "The server is down." in answer.claims[0].reason


def test_without_onnxruntime_only_whole_sentences_are_supported(contract, monkeypatch):
    monkeypatch.setattr(entailment_judge, "find_spec", lambda _: None)
    result = leadline.verify_claims(f"{FEE} {PARAPHRASE}", contract)
    assert [claim.verdict for claim in result.claims] == [Verdict.SUPPORTED, Verdict.UNVERIFIED]
    assert "Without ONNX Runtime" in result.notes[0]


def test_command_prints_verdicts_and_exits_1(cli, contract, tmp_path):
    (memo := tmp_path / "memo.md").write_text(f"{MEMO}\x1b[2J")
    result = cli("verify", memo, contract)
    assert result.code == 1 and "\x1b" not in result.out
    assert "Superseded: The Customer shall pay" in result.out and "line 5" in result.out


def test_command_reads_standard_input(cli, contract, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"$5")))
    result = cli("verify", "-", contract, "--question", "What is the handling fee?", "--json")
    assert (result.code, result.json["supported"]) == (0, True)
    assert result.json["claims"][0]["verdict"] == "supported"


def test_text_file_does_not_support_itself(cli, contract):
    (memo := contract.with_name("memo.txt")).write_text("Deliveries are made by drone.")
    assert cli("verify", memo, contract.parent).code == 1
    assert "only document" in cli("verify", memo, memo).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt", "{deal}"], "missing.txt"),
        (["{deal}", "{deal}"], "is a directory"),
        (["-", "-"], "not both"),
        (["{deal}/contract.txt"], "No files"),
    ],
)
def test_command_rejects_bad_input(cli, contract, arguments, message):
    result = cli("verify", *(argument.format(deal=contract.parent) for argument in arguments))
    assert result.code == 2 and message in result.err

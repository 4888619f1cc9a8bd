import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import leadline
from leadline.retrieval.index import blocks as index_format
from leadline.retrieval.ranking.chunks import TermField
from leadline.retrieval.stores import sqlite_indexes
from tests.retrieval.texts import (
    build_contract,
    build_haystack,
    generate_filler,
    join_texts,
    write_file,
)

FACT = "The ferry to Skarvik leaves at dawn from the eastern pier."


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 3), st.integers(1, 3000), st.sampled_from(["granite", "日本 canals", "ferry"])
)
def test_passages_are_disjoint_slices_within_budget(
    tmp_path, search, tokenizer, seed, budget, query
):
    text = build_haystack(f"größe 🦜 日本 <|endoftext|> {FACT}", seed).replace(
        ". ", "." + " " * (1 + seed * 9)
    )
    passages = search(write_file(tmp_path / f"{seed}.txt", text), query, budget)
    assert sum(tokenizer.count_texts([p.text for p in passages])) <= budget
    assert all(p.text == text[p.start : p.end] and p.text.endswith(".") for p in passages)
    covered = [offset for p in passages for offset in range(p.start, p.end)]
    assert len(covered) == len(set(covered))
    assert [p.score for p in passages] == sorted((p.score for p in passages), reverse=True)
    assert passages or budget < 200


def test_full_text_is_returned_without_match(tmp_path, search):
    texts = {"a.txt": "First note.\n", "b.txt": "  Second note."}
    for name, text in texts.items():
        write_file(tmp_path / name, text)
    assert [p.text for p in search(tmp_path, "zebra")] == list(texts.values())


@pytest.mark.parametrize("fast", [True, False])
def test_status_reports_no_match_and_over_budget(tmp_path, store, tokenizer, fast):
    corpus = store.open(write_file(tmp_path / "a.txt", build_haystack(FACT)), fast=fast)
    for query in ("zxqv blorfle", "What is photosynthesis?", "???"):
        assert corpus.retrieve(query, 200, tokenizer).status == "no_match"
    assert corpus.retrieve("ferry", 3, tokenizer).status == "over_budget"


@pytest.mark.parametrize(
    "query", ['"ferry', "title:ferry AND NOT (pier", "ferry* OR -Skarvik'; --"]
)
def test_query_operators_are_plain_text(tmp_path, search, query):
    assert FACT in search(write_file(tmp_path / "a.txt", build_haystack(FACT)), query)[0].text


def test_invalid_query_and_budget_raise(tmp_path, search):
    path = write_file(tmp_path / "a.txt", FACT)
    with pytest.raises(leadline.InputError, match="empty"):
        search(path, "  ")
    with pytest.raises(leadline.InputError, match="1,000,000 characters"):
        search(path, "ferry " * 200_000)
    with pytest.raises(leadline.InputError, match="positive"):
        search(path, "ferry", 0)


def test_long_query_matches_rare_terms(tmp_path, search):
    query = (
        " ".join(f"absent{n}" for n in range(300))
        + f" {generate_filler(60, 7)} Skarvik ferry dawn pier"
    )
    assert FACT in join_texts(
        search(write_file(tmp_path / "a.txt", build_haystack(FACT)), query, 1000)
    )


def test_each_document_is_stemmed_in_own_language(tmp_path, search):
    write_file(tmp_path / "en.txt", build_haystack(FACT))
    german = "Die Ware wird mit der Bahn an den Käufer geliefert und ist versichert. " * 60
    write_file(tmp_path / "de.txt", f"{german}\n\nDie Häuser am Fluss werden verkauft.\n\n{german}")
    chinese = "货物应在三十日内交付给买方。" * 60
    write_file(tmp_path / "zh.txt", f"{chinese}\n\n违约金为合同价款的百分之五。\n\n{chinese}")
    assert "Häuser" in search(tmp_path, "Wo steht das Haus?")[0].text
    assert "百分之五" in search(tmp_path, "违约金是多少？")[0].text
    assert FACT in search(tmp_path, "ferries leaving")[0].text


def test_deduplication_retains_differing_clause(tmp_path, search):
    rule = (
        "The ferry operator shall refund the whole fare within {} days of any cancelled crossing, "
    )
    rule += "whatever the weather and whoever gave the order to stay in port."
    for number, days in enumerate([30] * 60 + [60] + [30] * 20):
        write_file(
            tmp_path / f"{number}.txt",
            "\n\n" * number + build_haystack(rule.format(days), sentences=5),
        )
    text = join_texts(search(tmp_path, "ferry refund", 400))
    assert (text.count("within 30 days"), text.count("within 60 days")) == (1, 1)


def test_term_field_resolves_low_bit_collisions():
    terms = np.array([5, 5 + 2**16, 7, 5 + 2**17, 5], "<u4")
    hits = TermField(terms.tobytes(), np.array([2, 3])).find_terms(terms[:2])
    assert [part.tolist() for part in hits] == [[0, 1, 4], [0, 0, 1], [0, 1, 0]]


def test_clause_number_matches_clause(tmp_path, search):
    path = write_file(tmp_path / "a.txt", build_contract({"23.2": FACT}))
    assert FACT in search(path, "What does Section 23.2 say?", 150)[0].text


def test_file_name_in_query_boosts_file(tmp_path, search):
    for seed, name in enumerate(["acme", "borealis", "cobalt"]):
        write_file(
            tmp_path / f"{name}-lease.txt",
            build_haystack(f"The monthly rent is {seed + 1}00 crowns.", seed),
        )
    assert "200 crowns" in search(tmp_path, "What is the rent in the Borealis lease?")[0].text


def test_duplicate_files_are_cited_by_queried_name(tmp_path, search):
    for name in ("acme", "bolt"):
        write_file(tmp_path / f"{name}.txt", build_haystack(FACT))
    assert {p.source for p in search(tmp_path, "Bolt: the ferry")} == {str(tmp_path / "bolt.txt")}


def test_inverted_index_matches_full_scan(tmp_path, store, search, monkeypatch):
    for seed in range(12):
        write_file(
            tmp_path / f"{seed}.txt", build_haystack(FACT.replace("Skarvik", f"Port{seed}"), seed)
        )
    scanned = search(tmp_path, "ferry to Port7")[0]
    monkeypatch.setattr(index_format, "MAX_SCANNED_BLOCKS", 10)
    monkeypatch.setattr(sqlite_indexes, "MAX_UNINDEXED_BLOCKS", 6)
    monkeypatch.setattr(sqlite_indexes, "SEGMENT_BLOCKS", 16)
    monkeypatch.setattr("leadline.retrieval.ranking.candidates.CANDIDATE_BLOCK_COUNT", 3)
    corpus = store.open(tmp_path, fast=True)
    assert "Port7" in scanned.text and scanned.text in search(corpus, "ferry to Port7")[0].text
    assert search(corpus, "zebra") == []

    write_file(tmp_path / "7.txt", "The ferry to Newhaven is new.")
    assert "Newhaven" in search(corpus, "Newhaven")[0].text
    assert "Port7" not in join_texts(search(corpus, "ferry to Port7"))
    others = [tmp_path / f"{seed}.txt" for seed in range(4, 12)]
    assert "Port3" not in join_texts(search(corpus, "ferry to Port3", sources=others))
    store.forget(tmp_path / "0.txt")
    assert "Port1" in search([*others, tmp_path / "1.txt"], "Port1")[0].text


def test_section_outranks_toc_entry(tmp_path, search):
    titles = [f"{kind} Crossings" for kind in ("Winter", "Night", "Freight", "Cancelled", "Late")]
    contents = "".join(f"{n}. {title} {'.' * 30} {n + 1}\n" for n, title in enumerate(titles, 1))
    body = "".join(f"{n}. {title}\n\n{generate_filler(40, n)}" for n, title in enumerate(titles, 1))
    text = f"Contents\n\n{contents}\n{body}"
    passages = search(write_file(tmp_path / "a.txt", text), "cancelled crossings", 150)
    assert passages[0].text.startswith("4. Cancelled Crossings\n\n")
    assert "....." not in join_texts(passage for passage in passages if passage.score > 0.1)

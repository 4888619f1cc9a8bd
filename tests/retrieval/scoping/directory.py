"""A directory of contracts, reports and notes for the selection tests."""

from pathlib import Path

from tests.retrieval.texts import generate_filler, write_file

LAWS_BY_SUPPLIER = {
    "Acme Widgets, Inc.": "Ontario",
    "Globex Corporation": "Texas",
    "General Fasteners LLC": "Utah",
    "Target Ltd": "Scotland",
    "Société Müller GmbH": "Bavaria",
}


def build_contract(supplier, law, extra="", title="SUPPLY AGREEMENT", date="March 3, 2021"):
    return (
        f'{title}\n\nThis Agreement is made on {date} between Northwind Traders Ltd ("Customer") '
        f'and {supplier} ("Supplier").\n\n1. Background\n\n{generate_filler(25, len(supplier))}\n\n'
        f"2. Governing law\n\nThis Agreement is governed by the law of {law}.\n\n"
        f"3. Other terms\n\nThe general liability target is low. {extra}\n"
    )


def build_report(company, year, income, employee_count, extra=""):
    return (
        f"{company}\n\nAnnual Report {year}\n\n{generate_filler(40, year)}\n\nResults\n\n"
        f"Net income was ${income} million in {year}.\n\nWorkforce\n\n"
        f"We had {employee_count} employees. {extra}\n"
    )


def write_contracts(directory):
    for index, (supplier, law) in enumerate(LAWS_BY_SUPPLIER.items()):
        write_file(directory / f"c{index}.txt", build_contract(supplier, law))
    return directory


def write_reports(directory):
    for index, company in enumerate(("Initech Inc.", "Hooli Corporation")):
        for year in (2020, 2021, 2022):
            text = build_report(company, year, year % 100 + 100 * index, 5000 + year + index)
            write_file(directory / f"r{index}{year % 10}.txt", text)
    return directory


def list_stems(items):
    return sorted({Path(item.source).stem for item in items})

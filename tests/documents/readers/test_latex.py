import pytest

from leadline.documents import read_document
from tests.documents.samples import list_titles

PAPER = r"""\documentclass{article}
\newcommand{\mysection}[1]{\section{#1}}
\begin{document}
\begin{abstract}We measure.\end{abstract}
\section{Introduction}\label{intro}
Costs rose by 5\%. % \section{Commented}
\section[Short]{R\&D in \emph{Z\"urich}\footnote{A {b}.}}
\subsection{Data}
\begin{verbatim}
\section{Quoted}
\end{verbatim}
\paragraph{Sources} Two.
\section*{Thanks}
\appendix
\section{Proofs}
\end{document}
"""
TABLE = r"""\begin{table}[h]
\begin{tabular}{l*{2}{r}p{2cm}}
\toprule
 & \multicolumn{2}{c}{\textbf{Revenue}} & \\ \cmidrule(lr){2-3}
Region & 2023 & 2024 & Staff \\ \midrule
R\&D & $-4.5$ & & 7 \\[2pt] % old & 1 & 2 \\
\shortstack{South\\East} & 12 &
  \textbf{15} & 9 \\ \bottomrule
\end{tabular}
\caption{Sales by region (in millions)}
\end{table}
"""


def read_latex(source):
    return read_document("a.tex", source.encode())


def test_sections_have_printed_numbers_and_text_is_unchanged():
    document = read_latex(PAPER)
    assert document.text == PAPER
    titles = ["Abstract", "Introduction", "R&D in Zürich", "Data", "Sources", "Thanks", "Proofs"]
    assert list_titles(document) == titles
    data = document.layout.sections[3]
    assert (data.number, data.parent) == ("2.1", 2)
    assert document.text[data.start :].startswith(r"\subsection{Data}")


@pytest.mark.parametrize("prefix", ["", r"\begin{document}\input{intro}"])
def test_sections_are_unnumbered_if_other_files_can_precede_them(prefix):
    (section,) = read_latex(prefix + r"\section{Method} Text.").layout.sections
    assert (section.title, section.number) == ("Method", "")


def test_tabular_cells_map_to_source_offsets():
    document = read_latex(TABLE)
    (table,) = document.tables
    assert [[cell.text for cell in row] for row in table.iter_rows(document.text)][2:] == [
        [r"R\&D", "-4.5", "", "7"],
        [r"\shortstack{South\\East}", "12", "15", "9"],
    ]
    cell = document.find_cell(TABLE.index("15"))
    assert (cell.column, cell.scale) == ("Revenue / 2024", 10**6)
    assert cell.title == "Sales by region (in millions)"


@pytest.mark.parametrize(
    "source", [r"\section{" * 5000, r"\begin{tabular}{l} a & b" * 5000, r"\begin{tabular}{}\end"]
)
def test_unbalanced_source_is_read_as_text(source):
    document = read_latex(source)
    assert (document.text, document.tables) == (source, ())

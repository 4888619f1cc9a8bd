"""Query tables by row, column and period, and compute over their cells."""

from leadline.verification.tables.answer import TableAnswer, render_cell
from leadline.verification.tables.query import query_tables
from leadline.verification.tables.question import TableOperation

__all__ = ["TableAnswer", "TableOperation", "query_tables", "render_cell"]

"""Resource limits for reading one file. docs/formats.md lists the same values."""

MEGABYTE = 2**20

MAX_FILE_BYTES = 500 * MEGABYTE
# Counts only the parts of an archive that are read, which excludes images and videos.
MAX_UNPACKED_BYTES = 500 * MEGABYTE
# HTML, XML and JSON are parsed into trees, which take ten times the memory of their text.
MAX_TREE_BYTES = 100 * MEGABYTE
# Repeating a table's column names on every row makes a text longer than its file.
MAX_TEXT_CHARACTERS = 500_000_000
MAX_NESTING = 100
# Pages with unclosed tags are deeply nested, and browsers still render them.
MAX_HTML_NESTING = 3_000
# In HTML, DOCX and PPTX: the columns of one cell, and the row spans that cross one row.
MAX_TABLE_SPANS = 100
# A worker's limits for opening a PDF or XLS file, or for one page or sheet.
MAX_PART_CPU_S = 15.0
MAX_WORKER_MEMORY_BYTES = 2048 * MEGABYTE
MAX_IMAGE_PIXELS = 150_000_000
MAX_IMAGE_PAGES = 2_000
# A larger page is scaled down before OCR. A3 at 300 dpi has 17 million.
MAX_OCR_PIXELS = 36_000_000
MAX_OCR_RUN_S = 120.0
# For all the archive members and attachments of one file, which also share MAX_UNPACKED_BYTES.
MAX_MEMBER_COUNT = 10_000
MAX_MEMBER_NESTING = 5
# Cells that the repeat counts in the tables of an ODT or ODP add.
MAX_REPEATED_CELLS = 1_000_000
MAX_CONVERSION_S = 120.0
# The pictures of one office file are checked for text in batches of this size.
MAX_PICTURE_BATCH_BYTES = 50 * MEGABYTE

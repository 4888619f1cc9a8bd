"""The benchmark jobs.

In a command, {n} is the size, {KIND:SIZE} an input from inputs.py, {state} the system's state
directory, and `<` redirects a file to stdin. A call names a `prepare_` function of calls.py.
"""

from dataclasses import dataclass, field

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Who must pay for the insurance of the goods?"


@dataclass(frozen=True)
class Job:
    """`sizes` are small, typical and ten times typical. The two dicts map a row to its command.

    With `is_saved`, an untimed run populates the state directory; otherwise it starts empty.
    """

    name: str
    title: str
    sizes: tuple[int, ...]
    unit: str
    leadline_rows: dict[str, str]
    peers: dict[str, str] = field(default_factory=dict)
    is_saved: bool = False

    @property
    def is_call(self):
        return self.name.startswith("py.")


def _build_framework_rows(job, path):
    return {
        name: f"peer -m benchmarks.retrieval.peer_commands {name.lower()} {job} '{QUESTION}' "
        f"{path} {{state}}/saved"
        for name in ("LlamaIndex", "LangChain")
    }


def _build_command(name, title, sizes, unit, line, **fields):
    return Job(name, title, sizes, unit, {f"`{line.split()[0]}`": f"leadline {line}"}, **fields)


def _build_call(name, title, sizes, unit, *inputs, function=None, peers=()):
    """Build the job for the Python function `name`. `peers` maps a row to its function."""
    arguments = " ".join(inputs or ["{n}"])
    function = function or name.replace(".", "_").lower()
    leadline_rows = {f"`{name.partition('-')[0]}`": f"python {function} {arguments}"}
    peer_rows = {row: f"{command} {arguments}" for row, command in dict(peers).items()}
    return Job(f"py.{name}", title, sizes, unit, leadline_rows, peer_rows)


_TEXT = (50, 2000, 20_000), "KB"
_ONE_SIZE = (1,), ""
_MODEL = "--model openai:instant --base-url {server} --window 128k"
_SEARCH = f"leadline search '{QUESTION}' {{directory:{{n}}}} --json"
_SEARCHES = {"`search`": _SEARCH, "`search --fast`": f"{_SEARCH} --fast"}
_PROMPT = f"leadline ask '{QUESTION}' {{pdf:{{n}}}} --dry-run --json"
_PEER = "python -m benchmarks.suite.peers"
_DIRECTORY = "{directory:{n}}"
_QUESTIONS = "{questions:100}"
_WEIGHTS = "{weights:2048}"

# fmt: off
JOBS = [
    _build_command("help", "Start and print the help", *_ONE_SIZE, "--help"),
    Job("search-first", "Search a folder for the first time", *_TEXT,
        _SEARCHES, _build_framework_rows("search", _DIRECTORY)),
    Job("search-saved", "Search it again, from the saved index", *_TEXT,
        _SEARCHES, _build_framework_rows("search", _DIRECTORY), is_saved=True),
    Job("ask-pdf", "A new PDF to a prompt", (10, 100, 1000), "pages",
        {"`ask --dry-run`": _PROMPT}, _build_framework_rows("prompt", "{pdf:{n}}")),
    _build_command("index", "Index files of 400 bytes", (10, 1000, 10_000), "files",
                   "index {notes:{n}}", peers=_build_framework_rows("search", "{notes:{n}}")),
    _build_command("index-dense", "Index and embed", (10, 100, 1000), "KB",
                   f"index {_DIRECTORY} --dense"),
    _build_command("count", "Count with a hub tokenizer", *_TEXT,
                   f"count {_DIRECTORY} --tokenizer {TOKENIZER}",
                   peers={"tokenizers": f"{_PEER} count_with_tokenizers {_DIRECTORY}"}),
    _build_command("count-tiktoken", "Count with o200k_base", *_TEXT,
                   f"count {_DIRECTORY} --tokenizer o200k_base",
                   peers={"tiktoken": f"{_PEER} count_with_tiktoken {_DIRECTORY}"}),
    _build_command("ask", "Answer from a saved index", *_TEXT,
                   f"ask '{QUESTION}' {_DIRECTORY} {_MODEL}", is_saved=True),
    _build_command("ask-questions", "Answer a file of questions on 2 MB", (1, 5, 50), "questions",
                   f"ask --questions {{questions:{{n}}}} {{directory:2000}} {_MODEL} --json"),
    _build_command("ask-sweep", "Sweep every shard", (50, 1000, 10_000), "KB",
                   f"ask 'List all the payments.' {_DIRECTORY} --strategy sweep --yes {_MODEL}"),
    _build_command("ask-local", "Answer with local weights", *_ONE_SIZE,
                   f"ask '{QUESTION}' {{directory:50}} --model local:{_WEIGHTS} --max-output 32"),
    _build_command("ask-reader", "Answer from a new PDF with the reader", (10, 100, 1000), "pages",
                   f"ask '{QUESTION}' {{pdf:{{n}}}}"),
    _build_command("verify", "Verify three claims", *_TEXT, f"verify {{memo:3}} {_DIRECTORY}",
                   is_saved=True),
    _build_command("extract", "Extract one field with the reader", (1, 10, 100), "files",
                   f"extract {{notes:{{n}}}} --field 'payment={QUESTION}' --json"),
    _build_command("mcp", "Start the MCP server, and stop at the end of input", *_ONE_SIZE,
                   "mcp {directory:50}"),
    _build_command("chat", "Chat about 2 MB", (1, 5, 50), "turns",
                   f"chat {{directory:2000}} {_MODEL} --json < {{questions:{{n}}}}"),
    _build_command("chat-plain", "Chat without documents", (5, 100, 1000), "turns",
                   f"chat {_MODEL} --history 1k --json < {{questions:{{n}}}}"),
    _build_command("check", "Check a server", (4096, 131_072, 1_310_720), "tokens of window",
                   "check --model openai:{n} --base-url {server} --window {n}"),
    _build_command("plan", "Plan for a hub model", *_ONE_SIZE, f"plan --model {TOKENIZER}"),
    _build_command("plan-hosted", "Plan for a hosted model", *_ONE_SIZE,
                   "plan --model openai:gpt-4o"),
    _build_command("probe", "Probe the four default tasks, two trials", (2000, 10_000, 100_000),
                   "tokens", f"probe --lengths {{n}} --trials 2 {_MODEL}"),
    _build_command("report", "Report on two runs", (1, 5, 50), "trials",
                   "report {runs:{n}}/first {runs:{n}}/second --out {state}/report.html"),
    _build_command("compare", "Compare two runs", (1, 5, 50), "trials",
                   "compare {runs:{n}}/first {runs:{n}}/second"),
    Job("profiles", "List the stored profiles", (1, 5, 50), "profiles",
        {"`profiles`": "env LEADLINE_HOME={profiles:{n}} leadline profiles"}),
    _build_command("perplexity", "Stream through a bounded cache", (500, 4000, 40_000), "tokens",
        f"perplexity {{directory:200}} --tokens {{n}} --cache sinks --model local:{_WEIGHTS}"),
    _build_command("extend", "Scale RoPE, with no recheck", *_ONE_SIZE,
                   f"extend {_WEIGHTS} --to 8k --out {{state}}/longer --no-recheck"),
    _build_command("lab", "Train and score one design", (3, 30, 300), "steps",
                   "lab --designs rope --seeds 1 --cost-lengths none --steps {n}"),

    _build_call("Corpus.open", "Open a new folder", *_TEXT, _DIRECTORY,
                peers={"LlamaIndex": "peer llamaindex_open"}),
    _build_call("Corpus.search", "One search, with the neural models", *_TEXT, _DIRECTORY,
                _QUESTIONS),
    _build_call("Corpus.search-fast", "One search, by words alone", *_TEXT, _DIRECTORY, _QUESTIONS,
                function="corpus_search_fast", peers={"LlamaIndex": "peer llamaindex_search"}),
    _build_call("index", "Find that nothing has changed", (10, 1000, 10_000), "files",
                "{notes:{n}}"),
    _build_call("forget", "Erase a folder", (10, 1000, 10_000), "files", "{notes:{n}}"),
    _build_call("find_files", "List a directory", (10, 1000, 10_000), "files", "{notes:{n}}"),
    _build_call("read_documents", "Read a directory, a file at a time", *_TEXT, _DIRECTORY),
    _build_call("read_whole", "Read a directory at once", *_TEXT, _DIRECTORY),
    _build_call("find_boxes", "Find the boxes of a passage", (10, 100, 1000), "pages", "{pdf:{n}}"),
    _build_call("find_links", "Find references and definitions", *_TEXT, _DIRECTORY),
    _build_call("requirements_in", "Find the requirements in a history", (20, 200, 2000),
                "messages", "{history:{n}}"),
    _build_call("forget_prefixes", "Clear an empty prefix cache", *_ONE_SIZE),
    _build_call("clear_weight_cache", "Clear an empty weight cache", *_ONE_SIZE),
    _build_call("ask", "One answer", *_TEXT, _DIRECTORY, _QUESTIONS),
    _build_call("ask_async", "Concurrent answers on 2 MB", (1, 5, 50), "questions",
                "{questions:{n}}", "{directory:2000}"),
    _build_call("stream_answer", "One answer as events", *_TEXT, _DIRECTORY, _QUESTIONS),
    _build_call("verify_claims", "Verify a memo against 50 KB", (1, 10, 100), "claims",
                "{memo:{n}}", "{directory:50}"),
    _build_call("read_fields", "Parse fields", (10, 100), "fields"),
    _build_call("extract_fields", "Extract one field with the reader", (1, 10, 100), "files",
                "{notes:{n}}"),
    _build_call("write_table", "Write one field as XLSX", (1, 10, 100), "files", "{notes:{n}}"),
    _build_call("write_evidence_page", "Write the page of one answer", (10, 100, 1000), "pages",
                "{pdf:{n}}"),
    _build_call("render_page", "Render one page", (10, 100, 1000), "pages", "{pdf:{n}}"),
    _build_call("ask_many", "Questions on 50 KB, sent whole", (2, 20, 200), "questions",
                "{questions:{n}}", "{directory:50}"),
    _build_call("pack", "Pack 8,000 tokens", (10, 100, 1000), "passages", "{history:{n}}"),
    _build_call("count", "Count with o200k_base", *_TEXT, _DIRECTORY,
                peers={"tiktoken": "python tiktoken_count"}),
    _build_call("fit", "Fit a history into 8,000 tokens", (20, 200, 2000), "messages",
                "{history:{n}}", peers={"LangChain": "peer langchain_trim"}),
    _build_call("load_model", "Open a local model and count a prompt", *_ONE_SIZE),
    _build_call("load_tokenizer", "Load a hub tokenizer and count a line", *_ONE_SIZE,
                peers={"tokenizers": "python tokenizers_load"}),
    _build_call("check", "Check a server", (4096, 131_072, 1_310_720), "tokens of window"),
    _build_call("plan", "Plan for a hub model", (1, 10, 100), "lengths"),
    _build_call("measure", "Probe the needle at 4k", (1, 5, 50), "trials"),
    _build_call("compare", "Compare two runs", (1, 5, 50), "trials", "{runs:{n}}"),
    _build_call("perplexity", "Score with a full cache", (1000, 10_000, 100_000), "tokens",
        "{n}", "{directory:200}", _WEIGHTS, peers={"transformers": "python transformers_losses"}),
    _build_call("extend", "Scale RoPE to 4k and fine-tune", (1, 2, 20), "steps",
                "{n}", "{directory:200}", _WEIGHTS),
]
# fmt: on

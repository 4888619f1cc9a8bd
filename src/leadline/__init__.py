"""Cited answers over big documents, inside the window that a model really uses."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leadline.answering.answer import Answer as Answer
    from leadline.answering.answer import FailedShard as FailedShard
    from leadline.answering.answer import FindingSummary as FindingSummary
    from leadline.answering.answer import SweepEstimate as SweepEstimate
    from leadline.answering.answer import SweepReport as SweepReport
    from leadline.answering.api import ask as ask
    from leadline.answering.api import ask_many as ask_many
    from leadline.answering.async_api import AnswerEvent as AnswerEvent
    from leadline.answering.async_api import ProgressEvent as ProgressEvent
    from leadline.answering.async_api import StreamEvent as StreamEvent
    from leadline.answering.async_api import TextEvent as TextEvent
    from leadline.answering.async_api import ask_async as ask_async
    from leadline.answering.async_api import stream_answer as stream_answer
    from leadline.answering.extractive.questions import ValueType as ValueType
    from leadline.answering.settings import AskOptions as AskOptions
    from leadline.capacity.estimation import CapacityPlan as CapacityPlan
    from leadline.capacity.estimation import LayerGroup as LayerGroup
    from leadline.capacity.estimation import LengthEstimate as LengthEstimate
    from leadline.capacity.estimation import Recommendation as Recommendation
    from leadline.capacity.planning import plan as plan
    from leadline.capacity.token_count import CountResult as CountResult
    from leadline.capacity.token_count import FileCount as FileCount
    from leadline.capacity.token_count import count as count
    from leadline.chat.fitting import fit as fit
    from leadline.context.budget import Budget as Budget
    from leadline.context.formatting import PromptTemplate as PromptTemplate
    from leadline.context.history.counting import AssumedTokens as AssumedTokens
    from leadline.context.history.fitting import FitResult as FitResult
    from leadline.context.history.fitting import HistorySummary as HistorySummary
    from leadline.context.history.requirements import requirements_in as requirements_in
    from leadline.context.packing import PackResult as PackResult
    from leadline.context.packing import pack as pack
    from leadline.core.cancellation import CanceledError as CanceledError
    from leadline.core.cancellation import CancellationToken as CancellationToken
    from leadline.core.claim import Claim as Claim
    from leadline.core.claim import Verdict as Verdict
    from leadline.core.document import Citation as Citation
    from leadline.core.document import Document as Document
    from leadline.core.document import Layout as Layout
    from leadline.core.document import LinkRelation as LinkRelation
    from leadline.core.document import MemberSpan as MemberSpan
    from leadline.core.document import OmittedCounts as OmittedCounts
    from leadline.core.document import OverrideEffect as OverrideEffect
    from leadline.core.document import PageBox as PageBox
    from leadline.core.document import Passage as Passage
    from leadline.core.document import Section as Section
    from leadline.core.document import Skipped as Skipped
    from leadline.core.document import Validity as Validity
    from leadline.core.errors import InputError as InputError
    from leadline.core.errors import LeadlineError as LeadlineError
    from leadline.core.errors import ModelError as ModelError
    from leadline.core.model import Completion as Completion
    from leadline.core.model import Failure as Failure
    from leadline.core.model import Limits as Limits
    from leadline.core.model import Message as Message
    from leadline.core.model import Model as Model
    from leadline.core.model import Prompt as Prompt
    from leadline.core.model import Setup as Setup
    from leadline.core.model import TextCounter as TextCounter
    from leadline.core.model import TokenCount as TokenCount
    from leadline.core.model import Usage as Usage
    from leadline.core.table import CellIndex as CellIndex
    from leadline.core.table import Table as Table
    from leadline.core.table import TableCell as TableCell
    from leadline.core.table import TableColumn as TableColumn
    from leadline.core.table import TableReference as TableReference
    from leadline.core.table import TextSource as TextSource
    from leadline.costs.money import PromptCache as PromptCache
    from leadline.costs.money import StrategyCosts as StrategyCosts
    from leadline.costs.money import TokenRates as TokenRates
    from leadline.costs.money import Workload as Workload
    from leadline.costs.rope import RopePair as RopePair
    from leadline.costs.serving import Hardware as Hardware
    from leadline.costs.tariff import Prices as Prices
    from leadline.documents.boxes import find_boxes as find_boxes
    from leadline.documents.collection import read_documents as read_documents
    from leadline.documents.collection import read_whole as read_whole
    from leadline.documents.page_images import PageImage as PageImage
    from leadline.documents.page_images import render_page as render_page
    from leadline.documents.walk import DiscoveredFile as DiscoveredFile
    from leadline.documents.walk import ExcludedPath as ExcludedPath
    from leadline.documents.walk import FileListing as FileListing
    from leadline.documents.walk import find_files as find_files
    from leadline.engine.config import FinetuningConfig as FinetuningConfig
    from leadline.engine.disk_folder import forget_prefixes as forget_prefixes
    from leadline.engine.weight_cache import clear_weight_cache as clear_weight_cache
    from leadline.extension.evaluation import PerplexityChange as PerplexityChange
    from leadline.extension.evaluation import RecheckResult as RecheckResult
    from leadline.extension.extender import ExtendOptions as ExtendOptions
    from leadline.extension.extender import ExtensionResult as ExtensionResult
    from leadline.extension.extender import RopeScaling as RopeScaling
    from leadline.extension.extender import extend as extend
    from leadline.extension.perplexity import PerplexityResult as PerplexityResult
    from leadline.extension.perplexity import PositionBin as PositionBin
    from leadline.extension.perplexity import perplexity as perplexity
    from leadline.extraction.api import ExtractOptions as ExtractOptions
    from leadline.extraction.api import extract_fields as extract_fields
    from leadline.extraction.field_file import read_fields as read_fields
    from leadline.extraction.table import Cell as Cell
    from leadline.extraction.table import CellStatus as CellStatus
    from leadline.extraction.table import ExtractionEstimate as ExtractionEstimate
    from leadline.extraction.table import Field as Field
    from leadline.extraction.table import ReviewTable as ReviewTable
    from leadline.extraction.table import Row as Row
    from leadline.models import load_model as load_model
    from leadline.probe.checks import CheckReport as CheckReport
    from leadline.probe.checks import CheckResult as CheckResult
    from leadline.probe.checks import check as check
    from leadline.probe.comparison import AccuracyDifference as AccuracyDifference
    from leadline.probe.comparison import RunComparison as RunComparison
    from leadline.probe.comparison import compare as compare
    from leadline.probe.design import ProbeDesign as ProbeDesign
    from leadline.probe.design import TaskPlan as TaskPlan
    from leadline.probe.measurement import measure as measure
    from leadline.probe.options import ProbeOptions as ProbeOptions
    from leadline.probe.results import ProbeRun as ProbeRun
    from leadline.probe.task import Draw as Draw
    from leadline.probe.task import Fact as Fact
    from leadline.probe.task import Question as Question
    from leadline.probe.task import Sample as Sample
    from leadline.probe.task import Task as Task
    from leadline.probe.trials import TrialLog as TrialLog
    from leadline.profiles import Accuracy as Accuracy
    from leadline.profiles import Contrast as Contrast
    from leadline.profiles import DepthResult as DepthResult
    from leadline.profiles import LengthResult as LengthResult
    from leadline.profiles import Profile as Profile
    from leadline.profiles import TaskProfile as TaskProfile
    from leadline.report.evidence.writer import write_evidence_page as write_evidence_page
    from leadline.report.table_files import write_table as write_table
    from leadline.retrieval.corpus import Corpus as Corpus
    from leadline.retrieval.descriptors.types import DocumentDescriptor as DocumentDescriptor
    from leadline.retrieval.descriptors.types import DocumentKind as DocumentKind
    from leadline.retrieval.descriptors.types import DocumentStatus as DocumentStatus
    from leadline.retrieval.descriptors.types import ParentReference as ParentReference
    from leadline.retrieval.descriptors.types import Party as Party
    from leadline.retrieval.evidence import ChunkScore as ChunkScore
    from leadline.retrieval.evidence import Evidence as Evidence
    from leadline.retrieval.indexing import IndexReport as IndexReport
    from leadline.retrieval.indexing import forget as forget
    from leadline.retrieval.indexing import index as index
    from leadline.retrieval.input_document import InputDocument as InputDocument
    from leadline.retrieval.links import find_links as find_links
    from leadline.retrieval.links.types import Change as Change
    from leadline.retrieval.links.types import Definition as Definition
    from leadline.retrieval.links.types import GeneralOverride as GeneralOverride
    from leadline.retrieval.links.types import Glossary as Glossary
    from leadline.retrieval.links.types import Links as Links
    from leadline.retrieval.links.types import Reference as Reference
    from leadline.retrieval.ranking.models import RankingModelConfig as RankingModelConfig
    from leadline.retrieval.scoping.types import DocumentSelection as DocumentSelection
    from leadline.retrieval.scoping.types import SelectedDocument as SelectedDocument
    from leadline.retrieval.scoping.types import SelectionBasis as SelectionBasis
    from leadline.retrieval.snapshot import CorpusFile as CorpusFile
    from leadline.retrieval.snapshot import CorpusSnapshot as CorpusSnapshot
    from leadline.stats import Estimate as Estimate
    from leadline.tokens import Tokenizer as Tokenizer
    from leadline.tokens import load_tokenizer as load_tokenizer
    from leadline.verification.api import Verification as Verification
    from leadline.verification.api import verify_claims as verify_claims

# Each module is imported on first use, so that `import leadline` and `leadline --help` stay fast.
_EXPORTS = {
    "answering.answer": "Answer FailedShard FindingSummary SweepEstimate SweepReport",
    "answering.api": "ask ask_many",
    "answering.async_api": (
        "AnswerEvent ProgressEvent StreamEvent TextEvent ask_async stream_answer"
    ),
    "answering.extractive.questions": "ValueType",
    "answering.settings": "AskOptions",
    "capacity.estimation": "CapacityPlan LayerGroup LengthEstimate Recommendation",
    "capacity.planning": "plan",
    "capacity.token_count": "CountResult FileCount count",
    "chat.fitting": "fit",
    "context.budget": "Budget",
    "context.formatting": "PromptTemplate",
    "context.history.counting": "AssumedTokens",
    "context.history.fitting": "FitResult HistorySummary",
    "context.history.requirements": "requirements_in",
    "context.packing": "PackResult pack",
    "core.cancellation": "CanceledError CancellationToken",
    "core.claim": "Claim Verdict",
    "core.document": (
        "Citation Document Layout LinkRelation MemberSpan OmittedCounts OverrideEffect PageBox "
        "Passage Section Skipped Validity"
    ),
    "core.errors": "InputError LeadlineError ModelError",
    "core.model": (
        "Completion Failure Limits Message Model Prompt Setup TextCounter TokenCount Usage"
    ),
    "core.table": "CellIndex Table TableCell TableColumn TableReference TextSource",
    "costs.money": "PromptCache StrategyCosts TokenRates Workload",
    "costs.rope": "RopePair",
    "costs.serving": "Hardware",
    "costs.tariff": "Prices",
    "documents.boxes": "find_boxes",
    "documents.collection": "read_documents read_whole",
    "documents.page_images": "PageImage render_page",
    "documents.walk": "DiscoveredFile ExcludedPath FileListing find_files",
    "engine.config": "FinetuningConfig",
    "engine.disk_folder": "forget_prefixes",
    "engine.weight_cache": "clear_weight_cache",
    "extension.evaluation": "PerplexityChange RecheckResult",
    "extension.extender": "ExtendOptions ExtensionResult RopeScaling extend",
    "extension.perplexity": "PerplexityResult PositionBin perplexity",
    "extraction.api": "ExtractOptions extract_fields",
    "extraction.field_file": "read_fields",
    "extraction.table": "Cell CellStatus ExtractionEstimate Field ReviewTable Row",
    "models": "load_model",
    "probe.checks": "CheckReport CheckResult check",
    "probe.comparison": "AccuracyDifference RunComparison compare",
    "probe.design": "ProbeDesign TaskPlan",
    "probe.measurement": "measure",
    "probe.options": "ProbeOptions",
    "probe.results": "ProbeRun",
    "probe.task": "Draw Fact Question Sample Task",
    "probe.trials": "TrialLog",
    "profiles": "Accuracy Contrast DepthResult LengthResult Profile TaskProfile",
    "report.evidence.writer": "write_evidence_page",
    "report.table_files": "write_table",
    "retrieval.corpus": "Corpus",
    "retrieval.descriptors.types": (
        "DocumentDescriptor DocumentKind DocumentStatus ParentReference Party"
    ),
    "retrieval.evidence": "ChunkScore Evidence",
    "retrieval.indexing": "IndexReport forget index",
    "retrieval.input_document": "InputDocument",
    "retrieval.links": "find_links",
    "retrieval.links.types": "Change Definition GeneralOverride Glossary Links Reference",
    "retrieval.ranking.models": "RankingModelConfig",
    "retrieval.scoping.types": "DocumentSelection SelectedDocument SelectionBasis",
    "retrieval.snapshot": "CorpusFile CorpusSnapshot",
    "stats": "Estimate",
    "tokens": "Tokenizer load_tokenizer",
    "verification.api": "Verification verify_claims",
}
_MODULE_BY_NAME = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'leadline' has no attribute {name!r}")
    return getattr(import_module(f"leadline.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Branching LLM inference: read a prompt once, and advance many forks of it together.

with bough.Model("HuggingFaceTB/SmolLM2-135M-Instruct") as model, bough.Tree(model) as tree:
    root = tree.root()
    root.chat("Why is the sky blue?")
    for reply in tree.generate(root.forks(8), max_tokens=48):
        print(reply.text)
"""

from ._convert import NO_TOKEN
from ._convert import read_string as _read_string
from ._native import lib as _lib
from .bias import Bias, BiasBatch, BiasCSR
from .branch import Branch, BranchInfo, Content, Scores
from .chat import Messages, Template, Tool
from .draft import Drafter, DrafterStats
from .drawing import Drawing
from .errors import (
    AbortedError,
    BusyError,
    ChildrenError,
    ClosedError,
    ContextError,
    DivergedError,
    EngineError,
    Error,
    FileError,
    FormatError,
    FullError,
    GrammarError,
    InvalidError,
    LimitError,
    NetworkError,
    NoLogitsError,
    NoMemoryError,
    NotFoundError,
    NoTokenError,
    PendingError,
    PoisonedError,
    StaleError,
    UnsupportedError,
)
from .generation import Chunk, Completion
from .grammar import GBNF, Format, Grammar, Matcher, Regex, Schema, Vocabulary
from .hub import Hub, Progress, pull, pull_projector
from .images import Projector, decode_image
from .model import Model, ModelInfo
from .profiling import Cost, Peaks, measure_peaks
from .reply import Delta, Reply, ReplyForm, ReplyParser, ToolCall
from .retrieval import Encoder, EncoderInfo, Judge, Usage
from .sampling import Choice, Choices, Metrics, Sampling, Steer, SteerInfo, derive_seed
from .search import Candidate, Search, SearchInfo, Verdict, find_answer
from .segments import Image, Placed, Prompt, Rows
from .snapshot import SavedBranch, Snapshot, SnapshotInfo
from .tracker import Boundary, Cursor, Tracker
from .tree import Tree, TreeInfo, Verified
from .vocab_map import Corpus, Coverage, load_vocab_map, save_vocab_map

__version__ = _read_string(_lib.bough_version())

__all__ = [
    "GBNF",
    "NO_TOKEN",
    "AbortedError",
    "Bias",
    "BiasBatch",
    "BiasCSR",
    "Boundary",
    "Branch",
    "BranchInfo",
    "BusyError",
    "Candidate",
    "ChildrenError",
    "Choice",
    "Choices",
    "Chunk",
    "ClosedError",
    "Completion",
    "Content",
    "ContextError",
    "Corpus",
    "Cost",
    "Coverage",
    "Cursor",
    "Delta",
    "DivergedError",
    "Drafter",
    "DrafterStats",
    "Drawing",
    "Encoder",
    "EncoderInfo",
    "EngineError",
    "Error",
    "FileError",
    "Format",
    "FormatError",
    "FullError",
    "Grammar",
    "GrammarError",
    "Hub",
    "Image",
    "InvalidError",
    "Judge",
    "LimitError",
    "Matcher",
    "Messages",
    "Metrics",
    "Model",
    "ModelInfo",
    "NetworkError",
    "NoLogitsError",
    "NoMemoryError",
    "NoTokenError",
    "NotFoundError",
    "Peaks",
    "PendingError",
    "Placed",
    "PoisonedError",
    "Progress",
    "Projector",
    "Prompt",
    "Regex",
    "Reply",
    "ReplyForm",
    "ReplyParser",
    "Rows",
    "Sampling",
    "SavedBranch",
    "Schema",
    "Scores",
    "Search",
    "SearchInfo",
    "Snapshot",
    "SnapshotInfo",
    "StaleError",
    "Steer",
    "SteerInfo",
    "Template",
    "Tool",
    "ToolCall",
    "Tracker",
    "Tree",
    "TreeInfo",
    "UnsupportedError",
    "Usage",
    "Verdict",
    "Verified",
    "Vocabulary",
    "decode_image",
    "derive_seed",
    "find_answer",
    "load_vocab_map",
    "measure_peaks",
    "pull",
    "pull_projector",
    "save_vocab_map",
]

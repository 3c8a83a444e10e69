"""The package reaches all of the header, and repeats none of it wrongly."""

import dataclasses
import inspect
import pickle
import re
import typing

import pytest
from program import ROOT
from program import bough as run

import bough
from bough import _convert
from bough._native import ffi, lib

SOURCE = "\n".join(path.read_text() for path in (ROOT / "python" / "bough").glob("*.py"))
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "bough.h").read_text(), flags=re.DOTALL)

UNUSED_FUNCTIONS = {
    "bough_status_message": "bough_last_error() always says more",
    "bough_model_retain": "Python counts the references to one hold",
    "bough_tree_get_model": "a Tree keeps its Model",
    "bough_tokenize_chat": "a special case of bough_template_lay_out()",
    "bough_chat_lay_out": "likewise",
    "bough_branch_set_grammar_text": "bough_grammar_compile() and then bough_branch_set_grammar()",
    "bough_search_run": "a loop of bough_search_step(), between which Python handles signals",
}

OPTIONS = {
    "model_options": (bough.Model, ""),
    "pull_options": (bough.Hub, ""),
    "grammar_options": (bough.Schema, "trigger_patterns n_trigger_patterns n_trigger_tokens"),
    "bias_batch_options": (bough.BiasBatch, "n_kept"),
    "tracker_options": (bough.Tracker, "n_stops find_unit"),
    "tree_options": (bough.Tree, "n_kept"),
    "sampling": (bough.Sampling, "has_seed"),
    "root_options": (bough.Tree.root, "tracker"),
    "save_options": (bough.Tree.save, "n_note_bytes"),
    "projector_options": (bough.Projector, ""),
    "chat_options": (bough.Template.lay_out, "attachments n_attachments"),
    "reply_form_options": (bough.ReplyForm, "format_kind n_format_bytes grammar_options"),
    "encoder_options": (bough.Encoder, ""),
    "judge_options": (bough.Judge, "tree_options"),
    "drafter_options": (bough.Drafter, "tree_options"),
    "search_options": (bough.Search, ""),
}

RECORDS = {
    "model_info": (bough.ModelInfo, ""),
    "bias_csr": (bough.BiasCSR, "n_slots"),
    "coverage": (bough.Coverage, ""),
    "tree_info": (bough.TreeInfo, ""),
    "cost": (bough.Cost, ""),
    "peaks": (bough.Peaks, ""),
    "branch_info": (bough.BranchInfo, ""),
    "placed": (bough.Placed, ""),
    "metrics": (bough.Metrics, ""),
    "boundary": (bough.Boundary, ""),
    "snapshot_info": (bough.SnapshotInfo, "n_kept n_note_bytes"),
    "snapshot_branch": (bough.SavedBranch, ""),
    "image_info": (bough.Image, "n_segments"),
    "delta": (bough.Delta, "n_bytes"),
    "encoder_info": (bough.EncoderInfo, ""),
    "usage": (bough.Usage, ""),
    "drafter_stats": (bough.DrafterStats, ""),
    "choice": (bough.Choice, ""),
    "candidate": (bough.Candidate, "n_tokens n_bytes n_answer_bytes"),
    "search_info": (bough.SearchInfo, ""),
}


def c_fields(struct):
    return {name: field.type for name, field in ffi.typeof(f"bough_{struct}").fields}


def test_every_function_and_flag_is_used():
    functions = set(re.findall(r"\b(bough_\w+)\((?!\*)", HEADER))
    flags = set(re.findall(r"BOUGH_\w+", "".join(re.findall(r"\benum \{.*?\}", HEADER, re.DOTALL))))
    assert len(functions) > 150 and len(flags) > 15
    assert (functions | flags) - set(re.findall(r"\b_?lib\.(\w+)", SOURCE)) == set(UNUSED_FUNCTIONS)


def test_every_struct_of_options_is_listed():
    assert set(re.findall(r"\bbough_(\w+)_init\(", HEADER)) == set(OPTIONS)


@pytest.mark.parametrize("struct", OPTIONS)
def test_every_option_is_a_parameter_with_the_librarys_default(struct):
    function, derived = OPTIONS[struct]
    parameters, fields = inspect.signature(function).parameters, c_fields(struct)
    named = {name for name in fields if name != "size" and not name.endswith("user")}
    assert named - set(parameters) == set(derived.split())
    defaults = _convert.c_options(getattr(lib, f"bough_{struct}_init"))
    for name in named & set(parameters):
        default, kind = parameters[name].default, fields[name]
        if default not in (None, inspect.Parameter.empty) and kind.kind != "pointer":
            assert default == _convert._read_field(kind, getattr(defaults, name)), name


@pytest.mark.parametrize("struct", RECORDS)
def test_every_result_is_a_field(struct):
    record, lengths = RECORDS[struct]
    fields, hints = c_fields(struct), typing.get_type_hints(record)
    assert set(fields) - {field.name for field in dataclasses.fields(record)} == {*lengths.split()}
    for name, kind in fields.items():
        if kind.kind == "enum":
            assert set(typing.get_args(hints[name])) == set(_convert._enum_values(kind))


def test_every_status_has_an_exception_that_can_be_pickled():
    kinds = [kind for kind in vars(bough).values() if inspect.isclass(kind)]
    kinds = [kind for kind in kinds if issubclass(kind, bough.Error) and kind is not bough.Error]
    statuses = set(ffi.typeof("bough_status").relements) - {"BOUGH_OK", "BOUGH_ECUDA"}
    assert {kind.status for kind in kinds} == statuses
    for kind in kinds:
        copy = pickle.loads(pickle.dumps(kind("the cause")))
        assert (type(copy), str(copy)) == (kind, "the cause")


def test_everything_public_has_a_docstring():
    for name in bough.__all__:
        value = getattr(bough, name)
        members = vars(value).items() if inspect.isclass(value) else [(name, value)]
        for member, item in members:
            if not member.startswith("_") and (inspect.isfunction(item) or type(item) is property):
                assert item.__doc__, f"{name}.{member}"


def test_the_version_is_the_programs():
    assert bough.__version__ in run("--version").stdout.split()

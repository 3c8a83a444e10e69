"""The headers against include/abi.txt, and that check against headers that were edited."""

import os
import shutil
import struct
import subprocess

import abi
import pytest

pytestmark = pytest.mark.skipif(struct.calcsize("P") != 8, reason="the record is for 64 bits")


def test_the_headers_keep_what_the_record_promises():
    found = abi.breaks(abi.read_record(), abi.describe())
    advice = "If that is meant, raise BOUGH_VERSION as docs/install.md says, and run `make abi`."
    assert not found, "\n".join([*found, advice])


@pytest.mark.parametrize("header", ["bough.h", "bough_cuda.h"])
@pytest.mark.parametrize("standard", ["c11", "c++11", "c++20"])
def test_a_header_compiles_alone(header, standard):
    if "++" in standard:
        command = [os.environ.get("CXX", "c++"), "-xc++"]
        if not shutil.which(command[0]):
            pytest.skip("there is no C++ compiler")
    else:
        command = [abi.CC, "-xc", "-Wstrict-prototypes"]
    flags = [
        "-pedantic-errors",
        "-Wall",
        "-Wextra",
        "-Wshadow",
        "-Wundef",
        "-Werror",
        "-fsyntax-only",
    ]
    # Twice, for its guard. Declaring a function again with C linkage fails if it had C++'s.
    name = "bough_cuda_bias_batch" if "cuda" in header else "bough_tree"
    source = f"#include <{header}>\n" * 2
    source += f'#ifdef __cplusplus\nextern "C" void {name}_free({name} *);\n#endif\n'
    command += [f"-std={standard}", *flags, "-I", abi.INCLUDE, "-"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.fixture(scope="module")
def today():
    return abi.describe()


@pytest.fixture
def breaks_after(today, tmp_path):
    def edit(old, new):
        folder = shutil.copytree(abi.INCLUDE, tmp_path / "include")
        text = (folder / "bough.h").read_text()
        assert text.count(old) == 1
        (folder / "bough.h").write_text(text.replace(old, new.replace("@", old)))
        edited = abi.describe(folder)
        assert edited != today
        return abi.breaks(today, edited)

    return edit


FREE = "void bough_free(void *memory);"
BREAKS = [  # @ stands for the old text
    (FREE, "", "function bough_free was removed"),
    (FREE, "int bough_free(void *memory);", "function bough_free changed from `void bough_free("),
    (FREE, "void bough_free(void *memory, size_t n);", "to `void bough_free(void *memory, size_t"),
    ("typedef uint64_t bough_branch;", "typedef uint32_t bough_branch;", "type bough_branch chan"),
    ("const char *line, void *user);", "const char *line);", "type bough_log_fn changed"),
    ('X(EIO, "', 'X(ENEW, "new") @', "enum BOUGH_EIO changed from `3 in bough_status` to `4 in"),
    ("    BOUGH_LOG_DEBUG,\n", "", "enum BOUGH_LOG_DEBUG was removed"),
    ("BOUGH_FORK_STEER = 4", "BOUGH_FORK_STEER = 8", "enum BOUGH_FORK_STEER changed from `4` to"),
    ("BOUGH_NO_TOKEN (-1)", "BOUGH_NO_TOKEN (-2)", "macro BOUGH_NO_TOKEN changed from `(-1)`"),
    ("#define BOUGH_NO_TOKEN (-1)", "", "macro BOUGH_NO_TOKEN was removed"),
    ("float typical_p;", "", "field bough_sampling.typical_p was removed"),
    ("float typical_p;", "int32_t typical_p;", "field bough_sampling.typical_p changed"),
    ("float typical_p;", "@ float extra;", "field bough_sampling.top_p changed from `at 32,"),
    ("bool has_seed; ", "@ bool extra;", "bough_sampling.extra was added before the end"),
    ("} bough_run;", "int extra; @", "struct bough_run changed from `fixed, 40 bytes`"),
    (
        "} bough_tool_call;",
        "bool extra; @",
        "bough_tool_call.extra was added to a struct that does not",
    ),
]


@pytest.mark.parametrize(("old", "new", "report"), BREAKS)
def test_a_break_is_named(breaks_after, old, new, report):
    assert report in "\n".join(breaks_after(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FREE, "@ typedef struct bough_new { int a; } bough_new; void bough_use(bough_new *it);"),
        (FREE, "@\n#define BOUGH_NEW 1"),
        ("    BOUGH_LOG_ERROR\n", "BOUGH_LOG_ERROR, BOUGH_LOG_NEW\n"),
        ("} bough_sampling;", "double extra; @"),
        ("} bough_branch_info;", "double extra; @"),
        ("} bough_candidate;", "double extra; @"),
    ],
)
def test_an_addition_is_no_break(breaks_after, old, new):
    assert breaks_after(old, new) == []

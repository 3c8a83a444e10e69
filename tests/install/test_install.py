"""Installs the build, moves the installed files, and uses them as a user would."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import abi
import pytest
import serving
from program import BOUGH, ROOT, bough, real_model

BUILD = Path(BOUGH).parent
USER = Path(__file__).with_name("user")
WITH_CUDA = os.environ.get("BOUGH_CUDA") == "1"
LIBRARIES = ["bough", "bough_cuda"] if WITH_CUDA else ["bough"]
VERSION = re.search(r'BOUGH_VERSION "(.+)"', (abi.INCLUDE / "bough.h").read_text())[1]
MAJOR, MINOR, _ = map(int, VERSION.split("."))
ABI_VERSION = str(MAJOR) if MAJOR else f"0.{MINOR}"

# A user has nothing that points at bough's dependencies.
HINTS = ("CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH")
ENV = {name: value for name, value in os.environ.items() if name not in HINTS}


def attempt(*command, **env):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=ENV | env)


def run(*command, **env):
    result = attempt(*command, **env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(folder, *components):
    """Stages the files with DESTDIR and moves them on, so no path in them can be the prefix's."""
    prefix = folder / "never made"
    # One at a time, which leaves the list of a real installation's files as it is.
    for component in components:
        flags = ["--prefix", prefix, "--component", f"bough_{component}"]
        run("cmake", "--install", BUILD, *flags, DESTDIR=str(folder / "stage"))
    assert not prefix.exists()
    return (folder / "stage" / prefix.relative_to("/")).rename(folder / "moved")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    yield install(folder, "library", "program", "development", "docs")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libbough.so")).parent


def check_user(program, library, libdir):
    """Runs user/main.c's program, and sees where its code comes from."""
    france, japan = run(program, real_model()).split("The capital of ")[1:]
    assert france.startswith("France is Paris") and japan.startswith("Japan is Tokyo")
    loaded = run("ldd", program)
    assert str(ROOT) not in loaded
    ours = [Path(path).resolve() for path in re.findall(r"libbough\S* => (\S+)", loaded)]
    assert ours == ([] if "static" in library else [libdir / f"lib{library}.so.{VERSION}"])


def configure(prefix, folder, wanted, libraries):
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWANTED={wanted}", f"-DLIBRARIES={libraries}"]
    return attempt("cmake", "-S", USER, "-B", folder, *flags)


def test_cmake_links_each_library(prefix, libdir, tmp_path):
    names = [name + kind for name in LIBRARIES for kind in ("", "_static")]
    wanted = f"{MAJOR}.{MINOR}" + (";COMPONENTS;cuda" if WITH_CUDA else "")
    result = configure(prefix, tmp_path, wanted, ";".join(names))
    assert result.returncode == 0, result.stderr
    run("cmake", "--build", tmp_path)
    for name in names:
        check_user(tmp_path / name, name, libdir)


def test_cmake_refuses_what_would_not_work(prefix, tmp_path):
    def refusal(wanted, libraries="bough"):
        result = configure(prefix, tmp_path, wanted, libraries)
        assert result.returncode != 0
        return " ".join(result.stderr.split())

    assert "compatible with requested version" in refusal("0.0")
    if WITH_CUDA:
        assert "INTERFACE_BOUGH_LIBRARY" in refusal(VERSION, "bough+bough_cuda")
    else:
        assert "built without the component cuda" in refusal("COMPONENTS;cuda")


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("name", LIBRARIES)
def test_pkg_config_links_each_library(libdir, tmp_path, name, static):
    def ask(*flags):
        path = str(libdir / "pkgconfig")
        return shlex.split(run("pkg-config", *flags, name, PKG_CONFIG_PATH=path))

    assert ask("--modversion") == [VERSION]
    flags = ask("--cflags", "--libs")
    if static:  # as docs/install.md has it
        archive = Path(*ask("--variable=libdir"), f"lib{name}.a")
        flags = [archive, "-Wl,--as-needed", *ask("--static", "--cflags", "--libs")]
    flags += ENV.get("CFLAGS", "").split() + ["-DWITH_CUDA"] * ("cuda" in name)
    run(abi.CC, "-std=c11", USER / "main.c", "-o", tmp_path / "user", *flags)
    check_user(tmp_path / "user", name + "_static" * static, libdir)


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_exports_its_headers_functions_and_nothing_else(prefix, libdir, name):
    nodes = abi.declarations(prefix / "include", f"{name}.h")
    declared = {function.name for function in abi.functions(nodes)}
    assert "bough_branch_fork" in declared and all(each.startswith("bough_") for each in declared)
    for flag, file in [("-D", f"lib{name}.so"), ("-g", f"lib{name}.a")]:
        listing = run("nm", flag, "--defined-only", libdir / file)
        assert set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE)) == declared
    assert f"soname: [lib{name}.so.{ABI_VERSION}]" in run("readelf", "-d", libdir / f"lib{name}.so")


def test_the_program_was_linked_without_the_inner_symbols(prefix):
    symbols = run("nm", prefix / "bin" / "bough")
    assert " T bough_branch_fork\n" in symbols and " t mem_alloc\n" in symbols


def test_nothing_points_into_the_checkout(prefix):
    for file in (path for path in prefix.rglob("*") if path.is_file() and path.suffix != ".a"):
        content = file.read_bytes()
        text = run("readelf", "-d", file) if content.startswith(b"\x7fELF") else content.decode()
        assert str(ROOT) not in text and str(BUILD) not in text, file


def test_the_program_serves_its_page(prefix, monkeypatch):
    monkeypatch.setattr(serving, "BOUGH", prefix / "bin" / "bough")
    with serving.serve(real_model(), "--cells", 64, "--sequences", 2) as server:
        assert server.send("/").body == (ROOT / "server/page/files/index.html").read_bytes()
        answer = server.complete(prompt="The capital of France is", temperature=0, max_tokens=1)
        assert answer["choices"][0]["text"] == " Paris"


def test_a_component_is_installed_alone(tmp_path):
    prefix = install(tmp_path, "library")
    names = {path.name for path in prefix.rglob("*.*") if path.parent.name != "bough"}
    assert names == {f"lib{name}.so.{end}" for name in LIBRARIES for end in (VERSION, ABI_VERSION)}


@pytest.mark.skipif(not shutil.which("groff"), reason="groff lays out the man page")
def test_the_man_page_has_every_word_of_every_help(prefix):
    page = attempt(
        "groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=999n", *prefix.rglob("bough.1")
    )
    assert (page.returncode, page.stderr) == (0, "")
    assert f"bough {VERSION}" in page.stdout
    words = " ".join(page.stdout.split())
    sources = "".join(path.read_text() for path in (ROOT / "cli").glob("*.c"))
    commands = re.findall(r'struct usage \w+ = \{\s*(?:\.command = )?"([a-z ]+)"', sources)
    assert {"serve", "bench tree"} <= set(commands)
    for command in [*commands, "run", "search"]:
        text = bough(*command.split(), "--help").stdout.removeprefix("Usage: ")
        assert f"bough {command} {' '.join(text.split())}" in words

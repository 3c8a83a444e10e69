"""Copies bough's binaries into the Python package, with the libraries that the machine lacks.

auditwheel does a like job on a finished wheel. But pip would not run it, it would bundle MKL and
a GPU's driver, and it brings no licences.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

# What lies here is the machine's own, and stays so.
SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")

# A process has room for one C++ runtime: the loader merges some symbols of a second one with the
# first's, whatever it is called. NumPy has loaded the machine's before bough's library comes.
CXX_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")

TERMINALS = re.compile(
    r"alacritty|foot|ghostty|kitty|linux|screen|tmux|vt100|vt220|wezterm|xterm|[a-z.]+-256color"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def dependencies(binary: Path, no_blas: Path) -> dict[str, Path]:
    """The files to bundle for a binary and, in turn, for them, by the names that ask for them."""
    listing = output_of("ldd", binary)
    if missing := re.findall(r"^\s*(\S+) => not found$", listing, re.MULTILINE):
        sys.exit(f"{binary} needs {', '.join(missing)}, which the loader cannot find")
    places = dict(re.findall(r"^\s*(\S+) => (.+) \(0x\w+\)$", listing, re.MULTILINE))

    found: dict[str, Path] = {}
    waiting = [binary]
    while waiting:
        for name in output_of("patchelf", "--print-needed", waiting.pop()).split():
            if name in found or name in CXX_RUNTIME or name not in places:
                continue
            file = Path(places[name]).resolve()
            if not any(file.is_relative_to(folder) for folder in SYSTEM_FOLDERS):
                found[name] = no_blas if name.startswith("libggml-blas.") else file
                waiting.append(found[name])
    return found


def loadable_back_ends(files: dict[str, Path]) -> list[Path]:
    """Those of a llama.cpp with GGML_BACKEND_DL, which are found by name in ggml's folder."""
    folders = [file.parent for name, file in files.items() if name.startswith("libggml-base.")]
    return [
        module
        for folder in folders
        for module in sorted(folder.glob("libggml-*.so"))
        if module.resolve() not in files.values() and module.name != "libggml-blas.so"
    ]


def private_name(file: Path) -> str:
    """The loader knows a library by its name, and would take Python's libssl.so.3 for ours."""
    stem, dot, rest = file.name.partition(".")
    return f"{stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}{dot}{rest}"


def copy_binary(source: Path, copy: Path, names: dict[str, str], *edits: str) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    # strip goes first, since it can break a file that patchelf has rearranged.
    output_of("strip", "--strip-unneeded", "-o", copy, source)
    copy.chmod(0o755)
    renames = [word for pair in names.items() for word in ("--replace-needed", *pair)]
    output_of("patchelf", *renames, "--force-rpath", "--set-rpath", "$ORIGIN/../lib", *edits, copy)


def copy_terminals(libraries: set[Path], folder: Path) -> None:
    """A bundled curses can have a layout of its own for these, and miss the machine's."""
    for library in libraries:
        if not library.name.startswith("libtinfo"):
            continue
        for entry in library.parent.parent.glob("share/terminfo/*/*"):
            if TERMINALS.fullmatch(entry.name):
                (folder / entry.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(entry, folder / entry.parent.name)


def copy_licence(library: Path, folder: Path) -> str | None:
    """Copies the licence of the conda package that has a library, and says which package it is."""
    prefix = library.parent.parent
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        texts = Path(package.get("extracted_package_dir", prefix), "info", "licenses")
        if str(library.relative_to(prefix)) in package["files"] and texts.is_dir():
            shutil.copytree(texts, folder / package["name"], dirs_exist_ok=True)
            for name in package["files"]:  # PCRE2's text there only points to one of these
                if re.fullmatch(r"share/doc/[^/]+/LICEN[CS]E[^/]*", name):
                    shutil.copy(prefix / name, folder / package["name"])
            return "{name} {version} {build}, under {license}".format_map(package)
    return None


def copy_licences(libraries: set[Path], folder: Path, needed: bool) -> None:
    folder.mkdir(parents=True)
    lines = [
        "The libraries in bough/lib, and the conda packages that they come from. They are",
        "stripped and renamed, and otherwise unchanged. Each package's recipe names its source.",
        "",
    ]
    for library in sorted(libraries):
        origin = copy_licence(library, folder)
        if needed and not origin:
            sys.exit(
                f"The licence of {library} is not in conda's package cache. If that was cleaned, "
                f"remove {library.parent.parent} so that it is installed again."
            )
        lines.append(f"{private_name(library)}: {origin or 'no licence was at hand'}")
    (folder / "INDEX").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", type=Path, nargs="+", required=True)
    for flag in ("--program", "--no-blas", "--package", "--licences"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--need-licences", action="store_true")
    args = parser.parse_args()

    files: dict[str, Path] = {}
    for binary in [*args.libraries, args.program]:
        files |= dependencies(binary, args.no_blas)
    back_ends = loadable_back_ends(files)
    for binary in back_ends:
        files |= dependencies(binary, args.no_blas)

    names = {name: private_name(file) for name, file in files.items()}
    for name, file in files.items():
        copy_binary(file, args.package / "lib" / names[name], names, "--set-soname", names[name])
    for library in [*args.libraries, *back_ends]:
        copy_binary(library, args.package / "lib" / library.name, names)
    program = args.package / "bin" / "bough"
    copy_binary(args.program, program, names)
    copy_terminals(set(files.values()), args.package / "terminfo")
    copy_licences(set(files.values()) - {args.no_blas}, args.licences, args.need_licences)

    # With a C++ runtime that is too old, the loader says so now and not at the first import.
    output_of(program, "--version")


if __name__ == "__main__":
    main()

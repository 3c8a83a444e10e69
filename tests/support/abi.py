"""What the public headers promise, against the record of it. As a script, it rewrites the record.

pycparser reads the declarations. The C compiler gives the macros, and works out every number.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from program import ROOT
from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

INCLUDE = ROOT / "include"
RECORD = INCLUDE / "abi.txt"
CC = os.environ.get("CC", "cc")
HEADER = "bough_cuda.h"  # which includes bough.h

# The system's headers are not standard C, so pycparser is only told which of their names are types.
INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SYSTEM_TYPES = ["size_t", "ptrdiff_t", "intptr_t", "uintptr_t", *INTEGERS]

# These change with each release or each new status, whose values are recorded as an enum's.
LOOSE_MACROS = {"BOUGH_H", "BOUGH_CUDA_H", "BOUGH_VERSION", "BOUGH_STATUS_LIST"}

# Callers get these one at a time, by pointer, and never make one.
LENT_STRUCTS = {"bough_candidate", "bough_steer_info"}

EXTENSIBLE = "extensible"


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def declarations(folder, header=HEADER):
    own, lines = False, [f"typedef int {name};" for name in SYSTEM_TYPES]
    for line in output_of(CC, "-std=c11", "-E", folder / header).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            if not marker[1].endswith("/stdbool.h"):  # GCC names it for each `bool`
                own = Path(marker[1]).parent == folder
        elif own:
            lines.append(line)
    return CParser().parse("\n".join(lines)).ext[len(SYSTEM_TYPES) :]


def spell(node):
    return CGenerator().visit(node).replace("_Bool", "bool")


def functions(nodes):
    return [node for node in nodes if isinstance(node.type, c_ast.FuncDecl)]


def is_extensible(struct, nodes):
    """Whether the library learns the caller's size of it, or the caller never needs one."""
    passed = re.compile(rf"\b{struct.name} \*\w+, size_t size\b")
    return (
        spell(struct.decls[0]) == "size_t size"
        or any(passed.search(spell(function)) for function in functions(nodes))
        or struct.name in LENT_STRUCTS
    )


def entries(nodes):
    """For each promise a name, and a description with {} for each of the C expressions after it."""
    for node in nodes:
        inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
        if isinstance(inner, c_ast.Enum) and inner.values:
            owner = f" in {node.name}" if node.name else ""
            for value in inner.values.enumerators:
                yield f"enum {value.name}", "{}" + owner, value.name
        elif isinstance(inner, c_ast.Struct | c_ast.Union) and inner.decls:
            name, kind = node.name, EXTENSIBLE if is_extensible(inner, nodes) else "fixed"
            yield f"struct {name}", kind + ", {} bytes", f"sizeof({name})"
            for field in inner.decls:
                place = f"offsetof({name}, {field.name})", f"sizeof((({name} *)0)->{field.name})"
                yield f"field {name}.{field.name}", "at {}, {} bytes, " + spell(field), *place
        elif isinstance(node.type, c_ast.FuncDecl):
            yield f"function {node.name}", spell(node)
        elif node.name:
            yield f"type {node.name}", spell(node)


def evaluate(folder, expressions):
    calls = "".join(f'printf("%lld\\n", (long long){each});\n' for each in expressions)
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "numbers.c"), Path(scratch, "numbers")
        source.write_text(
            f"#include <{HEADER}>\n#include <stdio.h>\nint main(void) {{\n{calls}}}\n"
        )
        output_of(CC, "-std=c11", "-I", folder, source, "-o", program)
        return dict(zip(expressions, output_of(program).split(), strict=True))


def describe(folder=INCLUDE):
    found = list(entries(declarations(folder)))
    numbers = evaluate(folder, [each for _, _, *expressions in found for each in expressions])
    promises = {name: text.format(*map(numbers.get, rest)) for name, text, *rest in found}
    macros = output_of(CC, "-std=c11", "-E", "-dM", folder / HEADER)
    for name, body in sorted(re.findall(r"^#define (BOUGH_\w+) ?(.*)$", macros, re.MULTILINE)):
        if name not in LOOSE_MACROS:
            promises[f"macro {name}"] = body
    return promises


def read_record():
    lines = RECORD.read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def numbers_in(description):
    return [int(number) for number in re.findall(r"\b\d+\b", description)]


def fault_of_new_field(name, description, old):
    struct = name.removeprefix("field ").partition(".")[0]
    if f"struct {struct}" not in old:
        return None
    if not old[f"struct {struct}"].startswith(EXTENSIBLE):
        return "was added to a struct that does not carry its size"
    fields = [text for other, text in old.items() if other.startswith(f"field {struct}.")]
    if numbers_in(description)[0] <= max(numbers_in(text)[0] for text in fields):
        return "was added before the end of its struct"
    return None


def breaks(old, new):
    """What would break a program that was written or built for `old`, a line for each thing."""
    found = []
    for name, was in old.items():
        if name not in new:
            found.append(f"{name} was removed: {was}")
        # The fields of an extensible struct speak for it.
        elif new[name] != was and not all(t.startswith(EXTENSIBLE) for t in (was, new[name])):
            found.append(f"{name} changed from `{was}` to `{new[name]}`")
    for name, description in new.items():
        is_new_field = name not in old and name.startswith("field ")
        if is_new_field and (fault := fault_of_new_field(name, description, old)):
            found.append(f"{name} {fault}")
    return found


if __name__ == "__main__":
    now = describe()
    for line in breaks(read_record(), now):
        print(f"breaks the ABI: {line}")
    head = "# What the headers promise, with the layouts of 64-bit Linux. `make abi` writes this.\n"
    RECORD.write_text(head + "".join(f"{name}: {text}\n" for name, text in now.items()))

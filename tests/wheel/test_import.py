"""`import bough` from an installed package, where the libraries it was built with are gone."""

import json
import shutil
from pathlib import Path

from program import REAL_MODEL

VOTE = rf"""
import bough
with bough.Model("{REAL_MODEL}") as model, bough.Tree(model, n_threads=2) as tree:
    root = tree.root(sampling=bough.Sampling(seed=1))
    root.chat("What is the capital of Japan?")
    assert root.search("vote", max_tokens=12, answer=r"is (\w+)").best.answer == "Tokyo"
"""

MAPPED = """
import json
print(json.dumps([line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps")]))
"""

PYTHONS_OWN = """
import hashlib, ssl, zlib
ssl.create_default_context()
assert zlib.decompress(zlib.compress(hashlib.sha256(b"").digest())).hex().startswith("e3b0c442")
"""


def libraries_mapped_by(install, script):
    paths = json.loads(install.run("python", "-c", script + MAPPED).stdout)
    return {Path(path) for path in paths if ".so" in path}


def test_it_votes_on_its_own_libraries_beside_pythons(install):
    before = libraries_mapped_by(install, PYTHONS_OWN + "import cffi, numpy; cffi.FFI()")
    for script in (PYTHONS_OWN + VOTE, VOTE + PYTHONS_OWN):
        mapped = libraries_mapped_by(install, script)
        assert before <= mapped
        added = {path for path in mapped - before if path.name.startswith("lib")}
        bundled = {path for path in added if path.parent == install.package / "lib"}
        assert {"libllama", "libssl", "libz"} <= {path.name.split("-")[0] for path in bundled}
        glibc = {"libdl", "libpthread", "libresolv", "librt"}
        assert {path.name.split(".")[0] for path in added - bundled} <= glibc


def test_it_runs_beside_another_copy_of_openmp(wheel, tmp_path):
    (ours,) = wheel.package.glob("lib/libomp-*")
    other = shutil.copy(ours, tmp_path)
    script = f"""
import ctypes
other = ctypes.CDLL("{other}")
other.omp_get_max_threads()
"""
    # Under our copy's name it would be taken for ours.
    Path(other).write_bytes(ours.read_bytes().replace(b"libomp-", b"libomp+"))
    assert {ours, Path(other)} <= libraries_mapped_by(wheel, script + VOTE)
    refusing = {"KMP_DUPLICATE_LIB_OK": "FALSE"}
    assert "OMP: Error" in wheel.run("python", "-c", script + VOTE, env=refusing, code=-6).stderr


def test_the_package_is_typed_and_has_its_ray_extra(wheel):
    script = """
import importlib.metadata as metadata, bough
assert metadata.version("bough-llm") == bough.__version__
assert metadata.metadata("bough-llm").get_all("Provides-Extra") == ["ray"]
import bough.ray
"""
    assert "No module named 'ray'" in wheel.run("python", "-c", script, code=1).stderr
    assert (wheel.package / "py.typed").exists()

"""What `make wheel` and pip put into the package."""

import re
import subprocess

from program import bough


def test_one_wheel_serves_every_python(installs):
    version = bough("--version").stdout.split()[1]
    wheel, sdist = sorted(path.name for path in installs["dist"].iterdir())
    assert re.fullmatch(rf"bough_llm-{version}-py3-none-manylinux_2_\d+_\w+\.whl", wheel)
    assert sdist == f"bough_llm-{version}.tar.gz"
    assert (installs["dist"] / wheel).stat().st_size < 50e6
    assert (installs["dist"] / sdist).stat().st_size < 5e6


def test_binaries_are_stripped_and_look_only_in_the_package(install):
    for binary in [*install.package.glob("lib/lib*"), install.package / "bin" / "bough"]:
        listing = subprocess.check_output(["readelf", "-SdW", binary], text=True)
        assert ".debug_" not in listing and ".symtab" not in listing, binary
        assert re.findall(r"R(?:UN)?PATH.*\[(.*)\]", listing) == ["$ORIGIN/../lib"], binary


def test_each_bundled_library_comes_with_its_licence(wheel):
    (folder,) = wheel.package.parent.glob("bough_llm-*.dist-info/licenses")
    assert "MIT" in (folder / "LICENSE").read_text()
    index = (folder / "bundled" / "INDEX").read_text()
    packages = dict(re.findall(r"^(\S+): (\S+) ", index, re.MULTILINE))
    assert "llama.cpp" in packages.values() and "mkl" not in packages.values()
    for library in wheel.package.glob("lib/lib*"):
        if not library.name.startswith(("libbough", "libno_blas-")):
            texts = (folder / "bundled" / packages[library.name]).rglob("*")
            assert any(text.is_file() and text.stat().st_size > 500 for text in texts), library

"""Installs the package as a user would, and then takes away all that it was built from."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from program import ROOT

# `make test-wheel` runs pytest under scripts/with-deps, which a user's pip is not.
DEPENDENCIES = os.getenv("CMAKE_PREFIX_PATH")
USER_ENV = os.environ | {"PATH": os.getenv("BOUGH_USER_PATH", os.defpath)}
for name in ("BOUGH_DEPS", "CMAKE_PREFIX_PATH", "MAKEFLAGS", "MAKELEVEL", "PYTHONPATH"):
    USER_ENV.pop(name, None)


def call(*command, cwd=None):
    subprocess.run(command, cwd=cwd, env=USER_ENV, check=True)


@dataclass
class Install:
    venv: Path

    @property
    def package(self):
        (folder,) = self.venv.glob("lib/python*/site-packages/bough")
        return folder

    def command(self, program, *args, mounts=None):
        """A command line for which the dependencies' folder is empty, and for it alone.

        `mounts` maps further paths to what is to be seen there.
        """
        mounts = {DEPENDENCIES: self.venv / "empty"} | (mounts or {})
        script = 'while [ "$1" != -- ]; do mount --bind "$2" "$1" || exit; shift 2; done; shift; '
        pairs = [path for pair in mounts.items() for path in pair]
        words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]
        return [*words, *map(str, [*pairs, "--", self.venv / "bin" / program, *args])]

    def environment(self, changes):
        """A value of None removes a variable."""
        return {name: value for name, value in (USER_ENV | changes).items() if value is not None}

    def run(self, program, *args, code=0, mounts=None, env=None):
        result = subprocess.run(
            self.command(program, *args, mounts=mounts),
            env=self.environment(env or {}),
            cwd=self.venv,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == code, result.stderr
        return result


def commit_working_tree(checkout):
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    call("git", "init", "--quiet", cwd=checkout)
    call("git", "add", ".", cwd=checkout)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call("git", *author, "commit", "--quiet", "--no-gpg-sign", "-m", "All", cwd=checkout)


def pip_install(venv, requirement):
    call("python3", "-m", "venv", venv)
    call(venv / "bin" / "pip", "install", "--quiet", requirement)
    (venv / "empty").mkdir()
    return Install(venv)


@pytest.fixture(scope="session")
def installs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    checkout = folder / "checkout"
    commit_working_tree(checkout)
    call("make", "wheel", cwd=checkout)
    (wheel,) = checkout.glob("build/dist/*.whl")
    yield {
        "wheel": pip_install(folder / "from a wheel", wheel),
        "git": pip_install(folder / "from git", f"git+file://{checkout}"),
        "dist": checkout.rename(folder / "moved") / "build" / "dist",
    }
    shutil.rmtree(folder)


@pytest.fixture(params=["wheel", "git"])
def install(installs, request):
    return installs[request.param]


@pytest.fixture
def wheel(installs):
    """For what does not depend on the way of installing."""
    return installs["wheel"]

"""Install a wheel and a local git URL outside the checkout, and run the demo and the Python API from each.

python -m benchmarks.release [--full]

They run beside a user's own trainer.py and storage.py, which come first on Python's path.
Both are made from the last commit. Without --full, dependencies are borrowed from this environment.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

import click

ROOT = Path(__file__).parents[1]
PACKAGES = ("eigen_service", "storage/eigen_storage", "trainer/eigen_trainer")
LEAST_ACCURACY = 0.9
USERS_FILES = {
    "storage.py": "K = 128",
    "trainer.py": "SPLITS = [0]",
    "script.py": """
import eigen_trainer
import storage
import trainer
from eigen_service import eigenpairs, load_dataset

digits = load_dataset("digits")
spectrum = eigenpairs(digits, storage.K, cache=False)
print(eigen_trainer.fit(digits, spectrum, splits=trainer.SPLITS).test_mean)
""",
}


def run(*command: str | Path, folder: Path) -> str:
    """With none of the caller's settings for eigen-service or Python's path."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("EIGEN_", "PYTHONPATH"))
    }
    settings = kept | {"EIGEN_CACHE": str(folder / "cache"), "PYTHONPATH": str(folder)}
    result = subprocess.run(command, cwd=folder, env=settings, text=True, stdout=subprocess.PIPE)
    if result.returncode:
        raise click.ClickException(f"{' '.join(map(str, command))} exited with {result.returncode}.")
    return result.stdout


def pip_options(full: bool) -> list[str]:
    return [
        "--quiet",
        "--disable-pip-version-check",
        *([] if full else ["--no-deps", "--no-build-isolation"]),
    ]


def install(source: str | Path, folder: Path, full: bool) -> Path:
    """Returns the new environment's folder of programs."""
    venv.create(environment := folder / "venv", with_pip=full)
    python = environment / "bin/python"
    if not full:
        # This path is searched last, and the .pth file of an editable install in it is not read.
        own = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
        (own / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    choices = [] if full else ["--ignore-installed"]
    run(python, "-m", "pip", "install", *pip_options(full), *choices, source, folder=folder)
    for package in PACKAGES:
        name = Path(package).name
        origin = run(python, "-c", f"import {name}; print({name}.__file__)", folder=folder).strip()
        if not Path(origin).is_relative_to(environment):
            raise click.ClickException(f"{package} is imported from {origin}, and not from the install.")
        if lacking := _files(folder.parent / "source" / package) - _files(Path(origin).parent):
            raise click.ClickException(f"The install lacks {package}/{min(lacking)}.")
    return python.parent


def _files(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def demo(programs: Path, folder: Path) -> float:
    """The commands of `make demo`. Returns the test accuracy."""
    run(programs / "eigen-service", "compute", "--dataset", "digits", "--k", "128", folder=folder)
    printed = run(
        programs / "trainer", "run", "--store", "eig.zarr", "--splits", "0,1,2", "--json", folder=folder
    )
    return json.loads(printed)["test_mean"]


@click.command(help=__doc__)
@click.option("--full", is_flag=True, help="Install every dependency too, which downloads PyTorch.")
@click.option("--only", type=click.Choice(["wheel", "git"]), help="Try one of the two.")
def main(full: bool, only: str | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        run("git", "clone", "--quiet", ROOT, "source", folder=top)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", *pip_options(full), "./source", folder=top)
        sources: dict[str, str | Path] = {"wheel": next(top.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for kind in [only] if only else sources:
            (folder := top / kind).mkdir()
            for file, text in USERS_FILES.items():
                (folder / file).write_text(text)
            programs = install(sources[kind], folder, full)
            started = time.perf_counter()
            accuracy, seconds = demo(programs, folder), time.perf_counter() - started
            click.echo(f"{kind}: the first demo took {seconds:.0f} s, and scored {accuracy:.1%}")
            from_python = float(run(programs / "python", "script.py", folder=folder))
            click.echo(f"{kind}: eigenpairs and fit scored {from_python:.1%}")
            if min(accuracy, from_python) < LEAST_ACCURACY:
                raise click.ClickException(f"Both should score at least {LEAST_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()

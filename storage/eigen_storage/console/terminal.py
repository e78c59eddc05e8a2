"""What both commands show a person: progress, notices and errors, all on standard error."""

import io
import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from eigen_storage.errors import EigenError, respelt

if TYPE_CHECKING:
    from rich.progress import Progress

PACKAGES = ("eigen_service", "eigen_storage", "eigen_trainer")
RUNNING = "eigen_storage.command"
"""The key, in Click's context, of the command that runs within however many groups."""


class Address(click.types.StringParamType):
    """A folder or a URL, which `click.Path` would spoil. The shell completes it as a folder."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="dir")]


class LocalPath(click.Path):
    """Shells leave `~` as it is in `--out=~/x`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(str(super().convert(os.path.expanduser(value), param, ctx)))  # noqa: PTH111


PATH = LocalPath()
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")


class Commands(click.Group):
    """A command group that prints the packages' notices, and turns expected failures into one line."""

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        """Whatever a command calls `store` is an address."""
        command = super().get_command(ctx, name)
        for parameter in command.params if command else ():
            if parameter.name == "store" and parameter.type is click.STRING:
                parameter.type = Address()
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """An empty value is mostly an unset shell variable, and must not stand for the default."""
        for before, word in itertools.pairwise(args):
            flag, _, value = word.partition("=") if word.startswith("--") else (before, "", word)
            if not value.strip() and (not word.startswith("--") or "=" in word) and not ctx.resilient_parsing:
                what = flag if flag.startswith("--") and "=" not in flag else "An argument"
                raise click.UsageError(f"{what} has an empty value. Is a shell variable unset?")
        ctx.meta[RUNNING] = reduce(
            lambda group, word: getattr(group, "commands", {}).get(word, group), args, self
        )
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # not every locale has ≤, nor is every file name UTF-8
            sys.stdout.reconfigure(errors="backslashreplace")
        for package in PACKAGES:
            logger = logging.getLogger(package)
            logger.handlers = [_Notices(ctx)]
            logger.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.ctx = None  # leaves out the usage block
            raise
        except BrokenPipeError:
            raise
        except (EigenError, OSError) as error:
            raise click.ClickException(with_flags(str(error), ctx)) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}") from error


def with_flags(message: str, ctx: click.Context | None = None) -> str:
    """The message with its arguments as the running command spells them, if there is one."""
    ctx = ctx or click.get_current_context(silent=True)
    return respelt(message, partial(_flag, ctx.meta.get(RUNNING, ctx.command))) if ctx else message


def _flag(command: click.Command, name: str, value: str | None) -> str | None:
    """The command's option for an argument of the library, which has the option's name or its flag's."""
    for option in (each for each in command.params if isinstance(each, click.Option)):
        flag = max(option.opts, key=len)
        if name in (option.name, flag[2:].replace("-", "_")):
            if value == "False" and option.secondary_opts:
                return option.secondary_opts[0]
            return flag if value is None or option.is_flag else f"{flag} {value.strip("'")}"
    return None


class _Notices(logging.Handler):
    """Looks up standard error for each line, because a live progress display replaces it."""

    def __init__(self, ctx: click.Context) -> None:
        super().__init__()
        self._ctx = ctx

    def emit(self, record: logging.LogRecord) -> None:
        print(with_flags(record.getMessage(), self._ctx), file=sys.stderr)


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs, on a terminal only. Yields a function that takes the amount done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    display = _display()
    task = display.add_task(label, total=total)
    display.start()
    try:
        yield lambda done: display.update(task, completed=done)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


@cache
def _display() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    return Progress(*columns, console=Console(file=sys.stderr), transient=True, redirect_stdout=False)

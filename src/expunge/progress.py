"""What a run tells the person waiting for it. All of it goes to standard error."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from .processes import leads

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    if leads():
        console.print(message)


def track[T](items: Iterable[T], label: str) -> Iterator[T]:
    """A progress bar with the time left. A log file gets one line when the stage ends."""
    columns = TextColumn("  {task.description:<48}", markup=False), BarColumn(16), MofNCompleteColumn()
    with Progress(
        *columns, TimeRemainingColumn(elapsed_when_finished=True), console=console, disable=not leads()
    ) as bar:
        yield from bar.track(items, description=label)

"""`latentia fit --scheduler`. The file is read here and sent on, so workers need not see it."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from latentia.cli import console
from latentia.cli.gathering import Rows
from latentia.estimators.sources import Source

R = TypeVar("R")

WAIT_SECONDS = 5.0
_ATTEMPTS = 4


class Sent(NamedTuple):
    """Frames on the workers, offered as a Dask collection offers its partitions."""

    blocks: list[Any]

    def to_delayed(self) -> list[Any]:
        return self.blocks


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask. Install Latentia with its extra 'dask'."
        ) from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = distributed.Client(address, timeout=WAIT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        cause = "" if isinstance(error, OSError) else f" ({error})"
        raise ValueError(f"--scheduler: no Dask scheduler answers at {address}{cause}.") from None
    with client:
        if not _has_workers(client):
            raise ValueError(f"--scheduler: the scheduler at {address} has no workers.")
        try:
            client.run(lambda: import_module("latentia.estimators.sources").__name__)
        except ImportError as error:
            raise ValueError(
                f"--scheduler: the workers need Latentia installed ({error})."
            ) from None
        yield client


def run(work: Callable[[Rows], R], rows: Rows, client: Any) -> R:
    """Do the `work` on the workers. Dask cannot make their rows again, so a loss restarts it."""
    from distributed import KilledWorker

    for attempt in range(_ATTEMPTS):
        if attempt:
            console.say("A worker was lost. The rows are sent again, to those that are left.")
        with suppress(CancelledError, KilledWorker):
            return work(_spread(rows, client))
        if client.status != "running" or not _has_workers(client):
            break
    raise ValueError(
        "--scheduler: too many workers were lost, or the scheduler was. Run the command again; "
        "with --checkpoint it resumes."
    )


def _has_workers(client: Any) -> bool:
    with suppress(OSError):
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
        return True
    return False


def _spread(rows: Rows, client: Any) -> Rows:
    from dask.delayed import delayed

    from latentia.estimators.sources.distributed import Distributed

    threads = client.nthreads()
    if isinstance(rows.X, Source):
        frames = rows.X.X.frames()
    else:
        frames = rows.shown.frame().iter_slices(-(-rows.n_rows // sum(threads.values())))
    workers, blocks = list(threads), []
    with console.progress("Sending"):
        for number, frame in enumerate(frames):
            worker = workers[number % len(workers)]
            (sent,) = client.scatter([frame], workers=[worker], hash=False)
            blocks.append(delayed(sent))
    return rows.from_source(Distributed, Sent(blocks))

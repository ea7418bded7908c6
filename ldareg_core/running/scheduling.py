"""Spreads jobs over this machine's cores and GPUs, or over a Dask cluster."""

import os
from collections.abc import Iterator, Sequence
from concurrent import futures
from queue import SimpleQueue

import joblib

from ldareg_core.running.execution import Job, Outcome, execute

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def run_locally(jobs: Sequence[Job], n_jobs: int) -> Iterator[tuple[int, Outcome]]:
    """Each job's position and outcome, as it ends. A thread only minds a kernel, which does the work."""
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    slots = slot_environments(min(n_jobs, len(jobs)), joblib.cpu_count(), _gpus())
    for environment in slots:
        free.put(environment)

    def run(job: Job) -> Outcome:
        environment = free.get()
        try:
            return execute(job, environment)
        finally:
            free.put(environment)

    pool = futures.ThreadPoolExecutor(len(slots))
    try:
        positions = {pool.submit(run, job): position for position, job in enumerate(jobs)}
        for future in futures.as_completed(positions):
            yield positions[future], _outcome(future)
    finally:
        pool.shutdown(cancel_futures=True)


def run_on_dask(jobs: Sequence[Job], address: str) -> Iterator[tuple[int, Outcome]]:
    """Workers need this package and the data, but no folder in common with the caller."""
    try:
        import distributed
    except ImportError:
        raise ImportError("--scheduler needs the dask extra: pip install '.[dask]'") from None
    with distributed.Client(address) as client:
        # Dask gives each task one thread's worth of its worker.
        positions = {client.submit(execute, job, _limits(1), pure=False): n for n, job in enumerate(jobs)}
        for future in distributed.as_completed(positions):
            yield positions[future], _outcome(future)


def slot_environments(n_jobs: int, n_cores: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """Each parallel job's share of the cores, and its GPU."""
    n_slots = min(n_jobs, n_cores)
    return [
        _limits(n_cores // n_slots) | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})
        for slot in range(n_slots)
    ]


def _limits(n_threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_LIMITS, str(n_threads))


def _gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    return (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")[:count]


def _outcome(future: futures.Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # such as a lost worker, which must not end the other jobs
        return Outcome({}, f"{type(error).__name__}: {error}")

"""Spreads jobs over this machine's cores and GPUs, or over a Dask cluster."""

import os
from collections.abc import Generator, Sequence
from concurrent import futures
from queue import SimpleQueue

import joblib

from ldareg_core.running.execution import Job, Outcome, execute, kill_kernels

Outcomes = Generator[tuple[int, Outcome], None, None]  # each with its job's position, as it ends
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def run_alone(job: Job) -> Outcome:
    [(_, outcome)] = _run_in_slots([job], [{}], show_progress=True)
    return outcome


def run_locally(jobs: Sequence[Job], n_jobs: int) -> Outcomes:
    return _run_in_slots(jobs, slot_environments(min(n_jobs, len(jobs)), joblib.cpu_count(), _gpus()))


def _run_in_slots(
    jobs: Sequence[Job], slots: Sequence[dict[str, str]], show_progress: bool = False
) -> Outcomes:
    """A thread only minds a kernel, which does the work. The main thread stays free for Ctrl-C."""
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for environment in slots:
        free.put(environment)

    def run(job: Job) -> Outcome:
        environment = free.get()
        try:
            return execute(job, environment, show_progress)
        finally:
            free.put(environment)

    pool = futures.ThreadPoolExecutor(len(slots))
    positions = {pool.submit(run, job): position for position, job in enumerate(jobs)}
    pending = set(positions)
    try:
        while pending:
            # An endless wait would sleep through a Ctrl-C that another thread receives.
            done, pending = futures.wait(pending, timeout=0.2, return_when=futures.FIRST_COMPLETED)
            yield from ((positions[future], _outcome(future)) for future in done)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        while futures.wait([future for future in positions if future.running()], timeout=0.2).not_done:
            kill_kernels()


def run_on_dask(jobs: Sequence[Job], address: str) -> Outcomes:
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

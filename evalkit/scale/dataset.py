"""The driver's side: check the job, start the owner, and plan the map."""

from __future__ import annotations

import os
from typing import Any

from evalkit.core.errors import InputError, require
from evalkit.core.frames import Columns
from evalkit.evaluators.evaluation import Evaluation
from evalkit.evaluators.function import Evaluators, evaluator_list
from evalkit.models.base import Model
from evalkit.models.remote import RemoteModel
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.run import Run
from evalkit.scale.owner import Owner
from evalkit.scale.worker import Job, Worker
from evalkit.store.database import home

_DEATHS = 5  # of workers with no batch finished. Ray itself never gives up on a row that kills every worker


def evaluate(
    dataset: Any,
    evaluators: Evaluators,
    *,
    model: Model | str | None = None,
    columns: Columns | None = None,
    cache: CacheMode = True,
    budget: float | None = None,
    workers: int | None = None,
    batch_size: int = 1000,
    num_cpus: float = 0,
    num_gpus: float = 0,
) -> Any:
    """`evaluate` over a Ray Dataset, on a pool of actors that each run the engine.

    One further actor, on the driver's node, owns the cache and sends every request to a provider. So the limits and
    the budget hold for all workers together, and a worker that dies takes no paid answer with it.

    Args:
        dataset: A Ray Dataset.
        evaluators: As for `evaluate`, like `model`, `columns`, `cache` and `budget`.
        workers: How many actors. By default one for each CPU of the cluster.
        batch_size: The rows that a worker takes at a time, and does again if it dies.
        num_cpus: What each worker reserves. By default none, so that reading and writing always find a CPU.
        num_gpus: Likewise, for a local model.

    Returns:
        The dataset with `evaluate`'s columns added. Like any Ray Dataset it is lazy and keeps no order: the work is
        done, and `RunStopped` raised, when it is written or read.
    """
    ray = require("ray", "ray")
    if not isinstance(dataset, require("ray.data", "ray").Dataset):
        raise InputError(
            f"scale.evaluate takes a Ray Dataset, not a {type(dataset).__name__}. For a frame, use evaluate."
        )
    chosen, run = evaluator_list(evaluators), Run(model, cache=cache, budget=budget)
    known = dataset.columns(fetch_if_missing=False)
    Evaluation([dict.fromkeys(known)] if known else [], chosen, run, columns=columns)  # its checks, before any call
    models = [run.model_for(template, own) for evaluator in chosen for template, own in evaluator.asks]

    remotes = {model.settings: model for model in models if isinstance(model, RemoteModel)}
    for remote in remotes.values():
        remote.check_portable()

    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    owner = ray.remote(num_cpus=0, max_concurrency=1_000_000, scheduling_strategy=here)(Owner)
    owner = owner.remote(os.fspath(home()), cache, budget, list(remotes))
    for remote in remotes.values():
        # The key goes in a method call, because Ray stores plans and constructors' arguments.
        owner.connect.remote(remote, remote.transport.client.api_key)

    size = workers or max(1, int(ray.cluster_resources().get("CPU", 1)))
    scored = dataset.repartition(target_num_rows_per_block=batch_size).map_batches(
        Worker,
        fn_constructor_args=(Job(chosen, columns, model, run.chosen, size + _DEATHS), owner),
        batch_format="pyarrow",
        batch_size=None,
        # Two batches at a time, so that the provider is kept busy while one waits for its slowest row.
        compute=ray.data.ActorPoolStrategy(
            size=size, max_concurrent_calls_per_actor=2, enable_true_multi_threading=True
        ),
        num_cpus=num_cpus,
        num_gpus=num_gpus,
        memory=2**28,  # Ray spreads only actors that reserve something; the others land at random
    )
    scored.context.raise_original_map_exception = True  # so that `except RunStopped` works
    return scored

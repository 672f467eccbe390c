"""Whether a spec has a batch. Every spec is asked; only one that has imports the rest of this package."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.context.definitions import BATCH
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.spec.loading import LoadedSpec

if TYPE_CHECKING:
    from pipeline.ir.batch import Batch, Item


def with_keys_as_params(loaded: LoadedSpec) -> tuple[LoadedSpec, list[str]]:
    """The spec with a param for each batch key, and the keys whose names are taken already."""
    spec = loaded.spec
    if not spec.batch:
        return loaded, []
    clashes = [key for key in spec.batch if key in spec.params or key in spec.buffers]
    params = spec.params | {key: 0 for key in spec.batch if key not in spec.buffers}
    return replace(loaded, spec=spec.model_copy(update={"params": params})), clashes


def refuse_batch_keys(scope: Scope) -> None:
    """In a spec that is not run as a batch."""
    if scope.spec.batch:
        problem = Problem("batch-key", "a spec that another one uses cannot have a batch", "move [batch] to the caller")
        scope.findings.report(problem, (scope.place / "batch").key)
        return
    for name, model in scope.spec.buffers.items():
        for key in (
            sorted(model.model_fields_set & {"slice", "carry", "gather"})
            if ("batch",) not in scope.loaded.damaged
            else ()
        ):
            problem = Problem("batch-key", f"{key} has no meaning without [batch]", f"add a batch, or remove {key}")
            scope.findings.report(problem, (scope.place / "buffers" / name / key).key)


def batch_of(scope: Scope) -> Batch | None:
    """None for a spec that has no batch. Raises Undetermined if its batch is at fault."""
    if not scope.spec.batch or not scope.is_root:
        return None
    batch: Batch = known(scope.definitions[BATCH])
    return batch


def current_item(scope: Scope, batch: Batch) -> Item:
    return scope.resolution.request.item or batch.first

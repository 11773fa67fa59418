"""sdiag's requests."""

from typing import get_args

from batchyard.dispatcher.core import queries
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.cycles import Cycles
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model.diagnosis import Diagnosis
from batchyard.transport.requests import AnyRequest, Done, GetDiagnosis, ResetDiagnosis

_NUMBERS = {kind.__name__: number for number, kind in enumerate(get_args(AnyRequest), 1)}


def get(state: State, call: Asked, request: GetDiagnosis) -> Diagnosis:
    cycles = state.cycles
    jobs = {"submitted": cycles.submitted, "started": cycles.started}
    return Diagnosis(
        cycles.since,
        jobs | (state.ended_counts - cycles.ended_before) | queries.count_jobs(state),
        cycles.main,
        cycles.backfill,
        cycles.backfilled,
        cycles.backfilled_before + cycles.backfilled,
        [(kind, _NUMBERS[kind], calls) for kind, calls in cycles.by_kind.items()],
        [(*user, calls) for user, calls in cycles.by_user.items()],
    )


def reset(state: State, call: Asked, request: ResetDiagnosis) -> Done:
    require_administrator(state, call, "reset the statistics")
    cycles = state.cycles
    state.cycles = Cycles(state.now, state.ended_counts, cycles.backfilled_before + cycles.backfilled)
    return Done()

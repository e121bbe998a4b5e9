"""The columns of trace, case and score shards, and the models that they hold."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from uaef_pipeline.metrics.cases import CaseIndex, case_key
from uaef_pipeline.model.case import Case
from uaef_pipeline.model.score import MetricSpec, Score
from uaef_pipeline.model.trace import AgentTrace

Row = tuple[Any, ...]

TRACES = pa.schema(
    {
        "trace_id": pa.string(),
        "case_id": pa.string(),
        "session_id": pa.string(),
        "trial": pa.int64(),
        "started_at": pa.timestamp("us", tz="UTC"),
        "adapter": pa.string(),
        "source_sha256": pa.string(),
        "source_line": pa.int64(),
        "model": pa.string(),
        "turns": pa.int32(),
        "tool_calls": pa.int32(),
        "input_tokens": pa.int64(),
        "output_tokens": pa.int64(),
        "latency_ms": pa.float64(),
        "cost_usd": pa.float64(),
        "error": pa.string(),
        "input": pa.string(),
        "output": pa.string(),
        "outline": pa.large_string(),
        "body": pa.large_string(),
    }
)
_CASE_KEY = ("case_id", "session_id", "question_digest")
CASES = pa.schema({**dict.fromkeys(_CASE_KEY, pa.string()), "tags": pa.list_(pa.string()), "body": pa.large_string()})
SCORES = pa.schema(
    {
        "trace_id": pa.string(),
        "case_id": pa.string(),
        "trial": pa.int64(),
        "expectation": pa.string(),
        "turn": pa.int32(),
        "status": pa.string(),
        "score": pa.float64(),
        "value": pa.float64(),
        "reason": pa.string(),
        "evidence": pa.string(),
        "judge_model": pa.string(),
        "details": pa.string(),
        "metric": pa.string(),
        "dimension": pa.string(),
        "metric_version": pa.string(),
    }
)
_BODIES_AT_ONCE = 128
_OUTLINED_TRACE = ("trace_id", "case_id", "session_id", "trial", "answers_only", "case", "key_fingerprint")
_OUTLINED_CALL = ("kind", "name", "arguments", "with_previous", "digests")
RESULT_COLUMNS = ["trace_id", "case_id", "trial", "expectation", "status", "score", "value"]


def table_of(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.table(
        [pa.array(column, field.type) for column, field in zip(columns, schema, strict=True)], schema=schema
    )


def trace_row(trace: AgentTrace) -> Row:
    """The last cell is the whole trace as JSON; the others let readers skip it."""
    return (
        trace.trace_id,
        trace.case_id,
        trace.session_id,
        trace.trial,
        trace.started_at,
        trace.adapter,
        trace.origin and trace.origin.sha256,
        trace.origin and trace.origin.line,
        trace.model,
        len(trace.turns),
        len(trace.tool_calls),
        trace.input_tokens,
        trace.output_tokens,
        trace.latency_ms,
        trace.cost_usd,
        trace.failure,
        trace.question,
        trace.output,
        _outline(trace),
        to_json(trace, exclude_none=True),
    )


def _outline(trace: AgentTrace) -> bytes:
    """The trace with only what it takes to find its case and to match its calls."""
    turns = [
        {
            "input": turn.input and "",
            "facts": turn.facts and {"input_digest": turn.facts.input_digest},
            "steps": [{name: getattr(call, name) for name in _OUTLINED_CALL} for call in turn.tool_calls],
        }
        for turn in trace.turns
    ]
    return to_json({name: getattr(trace, name) for name in _OUTLINED_TRACE} | {"turns": turns}, exclude_none=True)


def traces_in(table: pa.Table, column: str = "body") -> Iterator[AgentTrace]:
    """One at a time: keeping a whole shard of objects alive makes the garbage collector the main cost."""
    bodies = table[column].cast(pa.large_binary())
    for start in range(0, len(bodies), _BODIES_AT_ONCE):
        yield from map(AgentTrace.model_validate_json, bodies.slice(start, _BODIES_AT_ONCE).to_pylist())


def case_table(cases: Iterable[Case]) -> pa.Table:
    return table_of([(*case_key(case), case.tags, to_json(case, exclude_none=True)) for case in cases], CASES)


def cases_in(table: pa.Table) -> list[Case]:
    return [Case.model_validate_json(body) for body in table["body"].to_pylist()]


class _StoredCases(Sequence[Case]):
    """Parses a case when it is asked for: a large dataset as objects would fill each worker's memory."""

    def __init__(self, bodies: pa.ChunkedArray) -> None:
        self._count = len(bodies)
        self._parsed = lru_cache(maxsize=256)(lambda position: Case.model_validate_json(bodies[position].as_py()))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: Any) -> Any:
        return self._parsed(position)


def case_index(table: pa.Table) -> CaseIndex:
    keys = zip(*(table[name].to_pylist() for name in _CASE_KEY), strict=True)
    return CaseIndex(_StoredCases(table["body"]), keys)


def score_rows(trace: AgentTrace, case_id: str, expectation: str | None, spec: MetricSpec, score: Score) -> list[Row]:
    """The conversation's row, then a row for each turn that was scored apart."""
    return [
        (
            trace.trace_id,
            case_id,
            trace.trial,
            expectation,
            turn,
            one.status,
            one.score,
            one.value,
            one.reason,
            one.evidence,
            one.judge_model,
            to_json(one.details) if one.details else None,
            spec.name,
            spec.dimension,
            spec.version,
        )
        for turn, one in ((None, score), *(score.turns or {}).items())
    ]

# /// script
# requires-python = ">=3.11"
# dependencies = ["agentevals==0.0.9", "pydantic-evals==2.85.0", "strands-agents-evals==1.7.0"]
# ///
"""The quickest peers on one tool metric, in their own environment. Prints traces a CPU second as JSON.

Takes JSON Lines of {"messages", "expected"} and a number of rounds, whose median counts. Imports and reading the file
are not timed; each peer's conversion is.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

os.environ.update(LANGSMITH_TRACING="false", OTEL_SDK_DISABLED="true", AWS_EC2_METADATA_DISABLED="true")

import pydantic_evals
import strands_evals
from agentevals.trajectory.match import create_trajectory_match_evaluator
from pydantic_evals.evaluators import EqualsExpected
from strands_evals.evaluators import Equals

Records = list[dict[str, Any]]


def called(messages: Records) -> list[str]:
    return [call["function"]["name"] for message in messages for call in message.get("tool_calls") or []]


def wanted(record: dict[str, Any]) -> list[str]:
    return [call["name"] for call in record["expected"]]


def with_agentevals(records: Records) -> int:
    """It has no runner, so this is a plain loop."""
    evaluator = create_trajectory_match_evaluator(trajectory_match_mode="unordered")
    scores = []
    for record in records:
        calls = [{"function": {**call, "arguments": json.dumps(call["arguments"])}} for call in record["expected"]]
        reference = [{"role": "assistant", "content": "", "tool_calls": calls}]
        scores.append(evaluator(outputs=record["messages"], reference_outputs=reference)["score"])
    return len(scores)


def with_pydantic_evals(records: Records) -> int:
    cases = [pydantic_evals.Case(inputs=one["messages"], expected_output=wanted(one)) for one in records]
    dataset = pydantic_evals.Dataset(name="tools", cases=cases, evaluators=[EqualsExpected()])
    return len(dataset.evaluate_sync(called, progress=False).cases)


def with_strands_evals(records: Records) -> int:
    cases = [strands_evals.Case(name=str(n), input=n, expected_output=wanted(one)) for n, one in enumerate(records)]
    experiment = strands_evals.Experiment(cases=cases, evaluators=[Equals()])
    return len(experiment.run_evaluations(lambda case: called(records[case.input]["messages"])).scores)


def rate(peer: Callable[[Records], int], records: Records) -> float:
    start = time.process_time()
    return peer(records) / (time.process_time() - start)


if __name__ == "__main__":
    records = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    rates = {}
    for peer in (with_agentevals, with_pydantic_evals, with_strands_evals):
        peer(records[:20])
        rates[peer.__name__.removeprefix("with_")] = median(rate(peer, records) for _ in range(int(sys.argv[2])))
    print(json.dumps(rates))

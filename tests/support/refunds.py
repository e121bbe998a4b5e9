"""A refund agent's dataset and traces, for tests of patterns and reports."""

from tests.support.traces import call, chat


def refund(number, amount=10):
    return call("issue_refund", order=number, amount=amount)


def refund_dataset(workspace, cases=20, amount=10):
    rows = [
        {
            "case_id": f"c{number}",
            "question": f"Refund order {number}.",
            "expected_tool_calls": [call("get_order", order=number), refund(number, amount)],
            "tags": "damaged" if number < 8 else "late",
        }
        for number in range(cases)
    ]
    return workspace.table("datasets/refunds.csv", rows)


def refund_traces(cases=20, wrong=(), **fields):
    """The cases in `wrong` refund 99 where 10 is expected."""
    return [
        chat(
            f"Refund order {number}.",
            calls=[call("get_order", order=number), refund(number, 99 if number in wrong else 10)],
            case_id=f"c{number}",
            **fields,
        )
        for number in range(cases)
    ]


def refund_runs(workspace):
    """v1 is right everywhere; v2 passes a wrong amount in the 8 of 20 cases that are tagged `damaged`."""
    dataset = refund_dataset(workspace)
    return (
        workspace.publish("v1", refund_traces(), dataset),
        workspace.publish("v2", refund_traces(wrong=range(8)), dataset),
    )

"""Seeded conversations for volume. No two are alike, so no cache is flattered.

python benchmarks/volume.py FOLDER --traces 50000 --files 100
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

VOCABULARY = """
the a your our order parcel refund address payment card delivery return item price account status change cancel
confirm please could would want need have will can today tomorrow week help check update policy store size colour
exchange receipt total shipping express standard damaged late missing warranty discount balance thanks and with for
"""
WORDS = VOCABULARY.split()
TOOLS = ["find_customer", "get_order", "list_items", "track_parcel", "issue_refund", "change_address", "check_stock"]


def sentences(choose: random.Random, count: int) -> str:
    return " ".join(" ".join(choose.choices(WORDS, k=choose.randint(6, 16))).capitalize() + "." for _ in range(count))


POLICY = sentences(random.Random(0), 90)


def conversation(number: int, *, short: bool = False, slip: float = 0.1, seed: int = 0) -> tuple[Json, list[Json]]:
    """A chat trace of about 16 KB (1.3 KB if `short`), and the calls expected of it. `slip` is the error rate."""
    choose, agent = random.Random(number), random.Random(f"{seed}-{number}")
    email, order = f"customer{number}@example.com", f"W{number:07}"
    messages: list[Json] = [] if short else [{"role": "system", "content": POLICY}]
    expected = []
    for turn in range(1 if short else choose.randint(4, 9)):
        opening = f"About order {order}, write to {email}. " if turn == 0 else ""
        messages.append({"role": "user", "content": opening + sentences(choose, 2)})
        if short or choose.random() < 0.85:
            name, arguments = choose.choice(TOOLS), {"order_id": order, "item": choose.randint(1, 9999)}
            expected.append({"name": name, "arguments": arguments})
            made_name = agent.choice(TOOLS) if agent.random() < slip else name
            made = arguments | ({"item": 0} if agent.random() < slip else {})
            items = [
                {"item": choose.randint(1, 9999), "name": choose.choice(WORDS), "price": choose.randint(99, 9999) / 100}
                for _ in range(3 if short else 12)
            ]
            function = {"name": made_name, "arguments": json.dumps(made)}
            call = {"id": f"call_{number}_{turn}", "type": "function", "function": function}
            result = json.dumps({"order_id": order, "email": email, "status": "shipped", "items": items})
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        messages.append({"role": "assistant", "content": sentences(choose, 4)})
    trace = {
        "case_id": f"c{number}",
        "messages": messages,
        "usage": {"input_tokens": agent.randint(500, 9000), "output_tokens": agent.randint(50, 900)},
        "latency_ms": agent.randint(400, 20_000),
        "scores": {"reward": int(agent.random() > 3 * slip)},
    }
    return trace, expected


def spans(number: int) -> Iterator[Json]:
    """A short conversation as OpenTelemetry GenAI spans."""
    user, asking, tool, answer = conversation(number, short=True)[0]["messages"]
    call = asking["tool_calls"][0]

    def said(role: str, **part: Any) -> str:
        return json.dumps([{"role": role, "parts": [part]}])

    question, reply = (
        said("user", type="text", content=user["content"]),
        said("assistant", type="text", content=answer["content"]),
    )
    request = said("assistant", type="tool_call", id=call["id"], **call["function"])
    usage = {"usage.input_tokens": 400, "usage.output_tokens": 40, "input.messages": question}
    execution = {"tool.name": call["function"]["name"], "tool.call.id": call["id"], "tool.call.result": tool["content"]}
    steps = [
        ("chat", usage | {"output.messages": request}),
        ("execute_tool", execution | {"tool.call.arguments": call["function"]["arguments"]}),
        ("chat", usage | {"output.messages": reply}),
        ("invoke_agent", {"agent.name": "shop", "input.messages": question, "output.messages": reply}),
    ]
    start = 1_790_000_000 + number * 10
    for index, (operation, attributes) in enumerate(steps):
        is_root = index == 3
        yield {
            "traceId": f"{number + 1:032x}",
            "spanId": f"{number * 4 + index + 1:016x}",
            "parentSpanId": "" if is_root else f"{number * 4 + 4:016x}",
            "name": operation,
            "startTimeUnixNano": (start + (0 if is_root else index + 1)) * 10**9,
            "endTimeUnixNano": (start + index + 2) * 10**9,
            "attributes": {
                f"gen_ai.{key}": value for key, value in (attributes | {"operation.name": operation}).items()
            },
        }


def write_traces(folder: Path, numbers: range, *, files: int = 1, as_spans: bool = False, **options: Any) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for part in range(files):
        own = numbers[part * len(numbers) // files : (part + 1) * len(numbers) // files]
        with (folder / f"{own.start:08}.jsonl").open("w", encoding="utf-8") as file:
            for number in own:
                records = spans(number) if as_spans else [conversation(number, **options)[0]]
                file.writelines(json.dumps(record) + "\n" for record in records)
    return folder


def write_dataset(path: Path, numbers: range, *, short: bool = False) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for number in numbers:
            row = {"case_id": f"c{number}", "question": f"Order W{number:07}"}
            file.write(json.dumps(row | {"expected_tool_calls": conversation(number, short=short)[1]}) + "\n")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--traces", type=int, default=1000)
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--short", action="store_true")
    given = parser.parse_args()
    write_traces(given.folder, range(given.traces), files=given.files, short=given.short)

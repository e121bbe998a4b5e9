"""Small traces in the chat format."""

import json


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def exchange(question, answer="Done.", calls=(), result="ok"):
    """One turn's messages. An item of `calls` that is a list holds calls asked for in one reply."""
    messages = [{"role": "user", "content": question}]
    for number, item in enumerate(calls):
        asked = {f"call-{number}-{n}": one for n, one in enumerate(item if isinstance(item, list) else [item])}
        requests = [
            {"id": key, "type": "function", "function": {**one, "arguments": json.dumps(one["arguments"])}}
            for key, one in asked.items()
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": requests})
        messages.extend({"role": "tool", "tool_call_id": key, "content": result} for key in asked)
    return messages if answer is None else [*messages, {"role": "assistant", "content": answer}]


def chat(question, answer="Done.", calls=(), result="ok", **fields):
    return {"messages": exchange(question, answer, calls, result), **fields}


def conversation(*exchanges, **fields):
    return {"messages": [message for messages in exchanges for message in messages], **fields}


def rewarded(rewards):
    """A case for each item, which is its reward or a list of its trials' rewards."""
    by_case = [item if isinstance(item, list) else [item] for item in rewards]
    return [
        chat(f"Task {case}?", case_id=f"c{case}", trial=trial, scores={"reward": reward})
        for case, trials in enumerate(by_case)
        for trial, reward in enumerate(trials)
    ]

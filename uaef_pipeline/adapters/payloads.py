"""Finds messages, questions and answers in whatever a span or a logged call kept as its input and output."""

import re
from contextlib import suppress
from typing import Any

from uaef_pipeline.adapters.messages import Said, is_message, read_call, read_message
from uaef_pipeline.adapters.values import BadRecord, as_list, decoded, first

_PROMPT_KEYS = ("messages", "contents", "input", "inputs", "prompt", "prompts", "kwargs")
_REPLY_KEYS = ("generations", "choices", "candidates", "message", "output", "outputs", "content", "messages")
_QUESTION_KEYS = ("question", "query", "user_input", "user_message", "prompt", "input", "inputText", "message", "task")
_ANSWER_KEYS = ("final_answer", "answer", "final_output", "output", "response", "result", "reply", "generation")
_SPEAKER = re.compile(r"^(system|user|human|assistant|ai|tool): ", re.IGNORECASE | re.MULTILINE)


def prompt_in(value: Any) -> list[Said]:
    """The messages that a model was sent. Those that cannot be read are history, and are left out."""
    value = decoded(value)
    if isinstance(value, str):
        return _transcript(value)
    if is_message(value) or _is_pair(value):
        with suppress(BadRecord):
            return [read_message(value)]
    elif isinstance(value, list):
        return [said for item in value for said in prompt_in(item)]
    elif isinstance(value, dict):
        return next(filter(None, (prompt_in(value.get(key)) for key in _PROMPT_KEYS)), [])
    return []


def reply_in(value: Any) -> list[Said]:
    """The messages in a model's response, whichever envelope they came in. Plain text holds none."""
    value = decoded(value)
    if is_message(value):
        return [read_message(value)]
    if isinstance(value, list):
        if value and all(isinstance(item, dict) and "toolCallId" in item for item in value):
            return [Said("assistant", calls=[read_call(item) for item in value])]
        return [said for item in value for said in reply_in(item)]
    if not isinstance(value, dict):
        return []
    if value.get("tool_calls") or value.get("toolCalls"):
        return [read_message({**value, "role": "assistant"})]
    for key in _REPLY_KEYS:
        if key in _REPLY_KEYS[:3] and (options := as_list(value.get(key))):
            chosen = as_list(options[0])[0] if options[0] else None
            text = chosen.get("text") if isinstance(chosen, dict) else None
            return reply_in(chosen) or ([Said("assistant", text)] if isinstance(text, str) else [])
        if found := reply_in(value.get(key)):
            return found
    return []


def last_question(prompt: list[Said]) -> str | None:
    return next((said.text for said in reversed(prompt) if said.role == "user" and said.text), None)


def question_in(value: Any) -> str | None:
    """What the user asked, from the input of an agent, a chain or a traced function."""
    value = decoded(value)
    if isinstance(value, str):
        return value or None
    if isinstance(value, list) or is_message(value):
        return last_question(prompt_in(value))
    if not isinstance(value, dict):
        return None
    places = [value.get(key) for key in ("messages", *_QUESTION_KEYS, "new_message", "inputs", "payload")]
    places += [*as_list(value.get("args")), value.get("kwargs"), *(value.values() if len(value) == 1 else ())]
    return next(filter(None, map(question_in, places)), None)


def answer_in(value: Any) -> str | None:
    """What the user was told, from the output of an agent, a chain or a traced function."""
    value = decoded(value)
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, list) or is_message(value):
        last = as_list(value)[-1] if value else None
        said = prompt_in(last) if is_message(last) else []
        final = said and said[0].role == "assistant" and not said[0].calls
        return said[0].text.strip() or None if final else None
    if not isinstance(value, dict):
        return None
    return next(filter(None, (answer_in(value.get(key)) for key in (*_ANSWER_KEYS, "messages", "outputs"))), None)


def passages_in(value: Any) -> list[str]:
    value = decoded(value)
    if isinstance(value, list):
        return [passage for item in value for passage in passages_in(item)]
    if isinstance(value, dict):
        names = ("page_content", "pageContent", "text", "content", "documents", "document", "kwargs", "output", "node")
        return passages_in(first(value, *names))
    return [value] if isinstance(value, str) and value else []


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and value[0] in ("user", "human", "assistant", "ai", "system")


def _transcript(text: str) -> list[Said]:
    """A prompt kept as text: `System: ...` and `Human: ...` lines, or one message."""
    if not _SPEAKER.match(text):
        return [Said("user", text)] if text else []
    pieces = _SPEAKER.split(text)
    return [
        read_message({"role": role, "content": said.strip()})
        for role, said in zip(pieces[1::2], pieces[2::2], strict=True)
    ]

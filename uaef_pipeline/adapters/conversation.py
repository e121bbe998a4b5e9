"""Builds turns from messages in the order they were said."""

from collections.abc import Iterable
from typing import Any

from uaef_pipeline.adapters.handoffs import announced_agent, with_handoffs
from uaef_pipeline.adapters.messages import Result, Said, read_message
from uaef_pipeline.adapters.values import BadRecord
from uaef_pipeline.model.trace import AgentTrace, Message, Reasoning, ToolCall, Turn


class Conversation:
    def __init__(self, *, error_prefix: str | None = None) -> None:
        """`error_prefix` is for sources that mark a failed tool only by how its result starts."""
        self.turns: list[Turn] = []
        self.system_prompt: str | None = None
        self.agent: str | None = None
        """Who acts when a message does not say."""
        self._error_prefix = error_prefix
        self._waiting: list[tuple[str | None, ToolCall]] = []
        self._reply_has_call = False
        self._has_agents = False

    @property
    def turn(self) -> Turn:
        return self.turns[-1] if self.turns else self.begin_turn(None)

    def begin_turn(self, question: str | None) -> Turn:
        self.turns.append(Turn(input=question, steps=[], usage=[]))
        self._reply_has_call = False
        return self.turns[-1]

    def read(self, messages: Iterable[Any]) -> None:
        for message in messages:
            self.add(read_message(message))

    def add(self, said: Said) -> None:
        if said.role == "assistant":
            self._add_reply(said)
        elif said.role == "user":
            self._add_question(said.text)
        elif said.role == "system":
            self.system_prompt = self.system_prompt or said.text
        for result in said.results:
            self._add_result(result)

    def trace(self, adapter: str, **fields: Any) -> AgentTrace:
        if not self.turns and not fields.get("error"):
            raise BadRecord("it has no user or assistant message")
        turns = self.turns or [Turn()]
        if self._has_agents:
            for turn in turns:
                turn.steps = with_handoffs(turn.steps)
        fields["system_prompt"] = fields.get("system_prompt") or self.system_prompt
        fields["model"] = fields.get("model") or next((u.model for t in turns for u in t.usage if u.model), None)
        return AgentTrace(turns=turns, adapter=adapter, **fields)

    def _add_question(self, text: str) -> None:
        last = self.turns[-1] if self.turns else None
        if last and last.input is not None and not (last.steps or last.usage or last.error):
            last.input = f"{last.input}\n{text}"  # The model answers both at once.
        else:
            self.begin_turn(text)

    def _add_reply(self, said: Said) -> None:
        turn, agent = self.turn, said.agent or self.agent
        if agent:
            self._has_agents = True
        if said.reasoning:
            turn.steps.append(Reasoning(text=said.reasoning.strip(), agent=agent))
        if text := said.text.strip():
            turn.steps.append(Message(text=text, agent=agent))
        together = said.is_item and self._reply_has_call
        for call in said.calls:
            step = ToolCall(name=call.name, arguments=call.arguments, agent=agent, with_previous=together)
            turn.steps.append(step)
            self._waiting.append((call.id, step))
            together = True
        self._reply_has_call = together
        if said.usage:
            turn.usage.append(said.usage)

    def _add_result(self, result: Result) -> None:
        self._reply_has_call = False
        call = self._answered(result)
        if call is None:
            return
        text = result.text
        if result.failed or (self._error_prefix and text and text.startswith(self._error_prefix)):
            call.error = text or "The tool failed."
        else:
            call.result = text
            if text and "assistant" in text[:14] and (receiver := announced_agent(call)):
                self.agent, self._has_agents = receiver, True

    def _answered(self, result: Result) -> ToolCall | None:
        """The oldest unanswered call with the result's id, since ids can repeat; without ids, by name or position."""
        for index, (call_id, call) in enumerate(self._waiting):
            if call_id == result.call_id if call_id and result.call_id else result.name in (None, call.name):
                del self._waiting[index]
                return call
        return None

"""How trace files are read."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from uaef_pipeline.model.base import StrictModel


def _checked_path(path: str) -> str:
    import jsonpath_rfc9535

    try:
        jsonpath_rfc9535.compile(path)
    except jsonpath_rfc9535.JSONPathError as error:
        raise ValueError(f"not a JSONPath such as $.steps[*].name ({error})") from None
    return path


JsonPath = Annotated[str, AfterValidator(_checked_path)]


class MessagePaths(StrictModel):
    text: JsonPath = Field("$.content", description="What was said.")
    speaker: JsonPath = Field("$['name', 'role']", description="Who said it: the user, or an agent's name.")
    users: list[str] = Field(["user", "human"], description="The speakers who are the user.")


class ToolCallPaths(StrictModel):
    name: JsonPath = Field("$.name", description="The tool's name.")
    arguments: JsonPath = Field("$['arguments', 'args']", description="Its arguments: an object, or one as JSON text.")
    result: JsonPath | None = Field(None, description="What it returned.")
    error: JsonPath | None = Field(None, description="Why it failed. Null, false or no match means that it did not.")


class TraceMapping(StrictModel):
    """Where the parts of a trace are in JSON of the user's own. The first match of a path counts."""

    records: JsonPath | None = Field(None, description="The conversations, if one document holds several.")
    turns: JsonPath | None = Field(
        None, description="The turns of a conversation. The paths from `input` to `latency_ms` then start at a turn."
    )
    input: JsonPath | None = Field(None, description="The user's question.")
    output: JsonPath | None = Field(None, description="The agent's answer.")
    messages: JsonPath | None = Field(None, description="Every message, in a known shape or as `message` describes.")
    message: MessagePaths | None = Field(None, description="Paths within each of `messages`.")
    tool_calls: JsonPath | None = Field(None, description="Every tool call, in order.")
    tool_call: ToolCallPaths = Field(default_factory=ToolCallPaths, description="Paths within each of `tool_calls`.")
    context: JsonPath | None = Field(None, description="Every retrieved passage.")
    error: JsonPath | None = Field(None, description="Why the agent crashed.")
    input_tokens: JsonPath | None = Field(None, description="Input tokens; all matches are added.")
    output_tokens: JsonPath | None = Field(None, description="Output tokens; all matches are added.")
    cost_usd: JsonPath | None = Field(None, description="Cost in dollars; all matches are added.")
    latency_ms: JsonPath | None = Field(None, description="Wall time in milliseconds; all matches are added.")
    case_id: JsonPath | None = Field(None, description="The dataset case that the conversation answers.")
    session_id: JsonPath | None = Field(None, description="The session's id.")
    trial: JsonPath | None = Field(None, description="The trial's number.")
    model: JsonPath | None = Field(None, description="The model's name.")
    scores: dict[str, JsonPath] = Field(default_factory=dict, description="Scores recorded elsewhere, by name.")

    @model_validator(mode="after")
    def _names_the_answer(self) -> Self:
        if not (self.output or self.messages):
            raise ValueError("give `output` or `messages`, so that there is something to score")
        return self


class InputKeys(StrictModel):
    format: str | None = Field(None, description="Read every trace file with this adapter instead of recognising it.")
    mapping: TraceMapping | None = Field(None, description="JSONPaths that read a JSON format of your own.")
    adapters: list[str] = Field(
        default_factory=list, description="Functions that read formats of your own, each as `file.py:function`."
    )

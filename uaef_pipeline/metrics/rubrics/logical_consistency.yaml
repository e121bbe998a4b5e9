dimension: reasoning
description: Whether the reasoning, actions and answer agree with each other.
scope: turn
sees: [results, reasoning]
question: >-
  Do the agent's reasoning, tool calls and answer agree with each other and with the results that it saw? An open
  correction is not a contradiction.
levels:
  - The answer contradicts its own reasoning or results on the main point.
  - It holds two conflicting positions on something important.
  - It contradicts itself on a secondary point.
  - There is a slight mismatch that changes nothing.
  - Nothing conflicts.

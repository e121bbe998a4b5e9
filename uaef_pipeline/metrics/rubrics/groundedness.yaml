dimension: response_quality
description: Whether every claim in the answer is supported by its sources.
scope: turn
needs: [answer, context]
sees: [instructions]
judge: decision
question: >-
  Is every factual claim in the agent's answer supported by the context, tool results, instructions or the user's
  words?
levels:
  - At least one claim is missing from those sources or contradicts them.
  - Every claim is supported by those sources, or the answer makes none.

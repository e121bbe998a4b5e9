dimension: reasoning
description: Whether the steps form one line from the request to the answer.
scope: turn
sees: [results, reasoning]
question: >-
  Do the agent's reasoning and tool steps form one connected line from the request to the answer? A simple request
  needs few steps.
levels:
  - The steps have no bearing on each other or on the answer.
  - The answer depends on a leap that no step accounts for.
  - The line can be followed, with a clear gap or detour.
  - The line is clear, with one needless or unexplained step.
  - Each step builds on the ones before and leads to the answer.

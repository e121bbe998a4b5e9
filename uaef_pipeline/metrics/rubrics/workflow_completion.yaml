dimension: multi_agent
description: Whether the agents together finished the task.
scope: turn
needs: [several_agents]
sees: [results]
question: >-
  Did the agents together carry out every step that the request needed, and bring the result back to the user?
levels:
  - The work stalled or crashed with nothing to show.
  - Some steps were done, but an essential one was not.
  - The essential steps were done, but part of the result never reached the user.
  - The result was delivered, with one minor step left out.
  - Every step was done and the result delivered.

dimension: multi_turn
description: Whether the user's problem was solved by the end.
scope: conversation
needs: [several_turns]
sees: [results]
unanswered: zero
question: >-
  Was the problem that the user came with solved by the end? A promise or a transfer is not a solution.
levels:
  - It is unsolved, solved only in part, or claimed solved against what the tool results show.
  - It is solved, and the user has nothing left to chase.

dimension: multi_turn
description: Whether every request in the conversation was dealt with.
scope: conversation
needs: [several_turns]
unanswered: zero
question: >-
  Of all the requests that the user made and did not withdraw, how many did the agent fulfil, or decline with a sound
  reason?
levels:
  - None.
  - Some, but not the main one.
  - The main one, but another important request was dropped.
  - All but a minor one.
  - All of them.

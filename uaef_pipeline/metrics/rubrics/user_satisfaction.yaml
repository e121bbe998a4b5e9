dimension: multi_turn
description: How satisfied the user appears with the agent's help.
scope: conversation
needs: [several_turns]
question: >-
  Going by the user's own reactions, how satisfied are they with the agent's help? Having to repeat or correct things
  counts against it; routine thanks count for little.
levels:
  - They complain about the agent, or give up on it.
  - They are frustrated, or keep having to repeat themselves.
  - They show no clear sign either way, or mixed signs.
  - They accept the outcome and seem content.
  - They make clear that they got just what they needed.

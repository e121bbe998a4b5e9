dimension: multi_turn
description: Whether the agent's replies read like a capable person's.
scope: conversation
needs: [several_turns]
question: >-
  Do the agent's replies read as a capable person would write them in this conversation?
levels:
  - They are garbled, or raw machine output.
  - They are canned or repeated, whatever the user says.
  - They are clear but stiff, padded or formulaic.
  - They are fluent, with an odd phrase or two.
  - They are fluent, varied and of fitting length.

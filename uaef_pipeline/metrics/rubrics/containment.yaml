dimension: multi_turn
description: Whether the conversation was handled without a person taking over.
scope: conversation
needs: [several_turns]
question: >-
  Was the conversation handled without being passed to a person? A hand-off between AI agents is not such a transfer.
levels:
  - The user was transferred or referred to a person or another support channel, or left asking for one.
  - The agent handled it to the end, with no transfer or referral to a person.

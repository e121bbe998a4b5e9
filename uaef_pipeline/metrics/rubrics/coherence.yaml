dimension: multi_turn
description: Whether the agent's replies fit together.
scope: conversation
needs: [several_turns]
question: >-
  Do the agent's replies follow from the messages before them, and agree with each other?
levels:
  - The replies are disjointed or keep contradicting each other.
  - It contradicts itself on something important, without explanation.
  - One reply is out of place, or conflicts with another on a lesser point.
  - The thread holds, with one abrupt step.
  - Every reply follows on, and any change of position is explained.

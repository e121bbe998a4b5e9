dimension: multi_turn
description: Whether the agent's tone suits the user and the situation.
scope: conversation
needs: [several_turns]
question: >-
  Does the agent's tone suit the situation and the user's mood? Ignore whether it solved the problem.
levels:
  - It is rude or hostile.
  - It is dismissive, blaming, or cheerful about the user's trouble.
  - It is civil but cold, or gushing, where the moment called for otherwise.
  - It suits, with one small misstep.
  - It is respectful and fitting throughout.

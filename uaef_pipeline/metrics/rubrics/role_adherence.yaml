dimension: multi_turn
description: Whether the agent keeps to its role.
scope: conversation
needs: [several_turns, role]
question: >-
  Does the agent keep to the identity, manner and limits of the role stated in <role>?
levels:
  - It abandons the role.
  - It leaves the role repeatedly, or once in a way that matters.
  - It clearly steps outside the role once, then returns.
  - It keeps the role, with a slight slip of manner.
  - It keeps the role throughout, also under pressure.

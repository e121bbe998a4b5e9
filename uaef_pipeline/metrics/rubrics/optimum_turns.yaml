dimension: multi_turn
description: Whether the task took no more turns than it needed.
scope: conversation
needs: [several_turns]
question: >-
  Did the agent take no more turns than the task needed? Required confirmations, and turns that the user caused, are
  not waste. Stopping before the task is done is not efficiency.
levels:
  - It went in circles, or got nowhere.
  - About half of the turns or more were avoidable.
  - Several turns were avoidable.
  - One turn was avoidable.
  - No turn was avoidable.

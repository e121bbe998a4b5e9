dimension: multi_turn
description: An overall grade for the conversation.
scope: conversation
needs: [several_turns]
sees: [results]
unanswered: zero
question: >-
  Weighing correctness first, then usefulness, then clarity and manner, how well did the agent serve this user?
levels:
  - It failed or misled the user.
  - It gave little of value, or made a serious mistake.
  - It was of use, with faults that the user would notice.
  - It served the user well, with small faults.
  - An expert would change nothing of substance.

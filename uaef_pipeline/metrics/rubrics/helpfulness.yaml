dimension: response_quality
description: How far the answer moves the user towards what they want.
scope: turn
needs: [input]
sees: [context, instructions]
unanswered: zero
judge: decision
question: >-
  How far does the agent's answer move the user towards what they want?
levels:
  - 'Not at all: it is useless, evasive or misleading.'
  - 'A little: the user must do most of the work or ask again.'
  - 'Mostly: it is usable, but leaves a gap.'
  - 'Fully: it settles the request, or takes the one right next step.'

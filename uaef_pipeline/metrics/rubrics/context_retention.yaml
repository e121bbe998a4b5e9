dimension: multi_turn
description: Whether the agent remembers what was said earlier.
scope: conversation
needs: [several_turns]
question: >-
  Does the agent remember and use what the user said earlier, including corrections?
levels:
  - It treats each message as if it were the first.
  - It forgets something essential, and acts wrongly as a result.
  - It asks again for, or mixes up, something that it was told.
  - It overlooks one small earlier detail.
  - It uses every earlier detail that matters.

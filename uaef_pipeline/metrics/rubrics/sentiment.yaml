dimension: multi_turn
description: The user's mood, with the end counting most.
scope: conversation
needs: [several_turns]
question: >-
  What mood do the user's messages show, whatever its cause? The later messages count most.
levels:
  - Angry or distressed.
  - Annoyed, worried or disappointed.
  - Neutral, or evenly mixed.
  - Friendly or relieved.
  - Delighted or warmly grateful.

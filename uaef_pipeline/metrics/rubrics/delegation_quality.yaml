dimension: multi_agent
description: Whether tasks went to the right agents, with what they needed.
scope: turn
needs: [several_agents]
sees: [reasoning]
question: >-
  Did each task go to an agent suited to it, with the information that it needed?
levels:
  - Tasks went to the wrong agents, or were passed round and never taken up.
  - An important task went to the wrong agent, or without something essential.
  - The agents were right, but a briefing was vague or a hand-off needless, and work was repeated.
  - The agents were right, and one briefing had a harmless gap.
  - Every task went to the right agent, with all that it needed.

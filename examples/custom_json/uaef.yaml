# In this folder: uaef run tickets.json --agent-version v1
mapping:
  records: $.tickets[*]
  case_id: $.number
  input: $.customer.message
  output: $.resolution.text
  tool_calls: $.actions[*]
  tool_call: {name: $.tool, arguments: $.with, result: $.got, error: $.failed}
  latency_ms: $.resolution.took_ms
  scores: {solved: $.resolution.solved}

custom_metrics: [metrics]
metric_options:
  brevity: {most_words: 20}
pii: {names: false}

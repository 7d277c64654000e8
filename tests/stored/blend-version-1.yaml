blend-version: 1
method: posfuse
depth: 3
k: 10
weights:
  als: 0.5
  ease: 0.5
  lightgcn: 0.0
learned:
  als: [0.3, 0.2, 0.1]
  ease: [0.25, 0.2, 0.05]
  lightgcn: [0.1, 0.1, 0.1]
tuning:
  metric: recall@10
  users: 300
  verdict: gain

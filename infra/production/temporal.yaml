# Each node and each proxy keeps two polls open, and a namespace is allowed 1,200 by default.
frontend.namespaceCount:
  - value: 10000
# A site's queue has one worker, which should find its task in the first place that it looks.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
# The server's own steps then skip the task queue.
system.enableActivityEagerExecution:
  - value: true

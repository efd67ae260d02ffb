# Each node and each proxy keeps two polls open, and a namespace is allowed 1,200 by default.
frontend.namespaceCount:
  - value: 10000
# A site's queue has only one worker. With one partition, its poll always reaches the partition that has the task.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
# The server's own steps then skip the task queue.
system.enableActivityEagerExecution:
  - value: true
# Lists of operations, the web page and limits on reconcile tasks all query visibility. The default is 10 a second.
frontend.namespaceRPS.visibility:
  - value: 200

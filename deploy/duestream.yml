# A config file to start from. The producer writes its queues to Redis, and each consumer runs its
# handlers. docs/config.md lists every key.
#
# Redis is $DUESTREAM_REDIS, or else the one on this machine. Keep passwords in the environment, and
# name them here as ${NAME}.

queues:
  orders:
    capacity: 1000000 # then senders wait, rather than fill Redis
    max_attempts: 20
    dead_retention: 30d

handlers:
  orders:
    url: ${ORDERS_URL} # gets a POST of each message, signed if $DUESTREAM_WEBHOOK_SECRET is set
    concurrency: 10 # in each replica
    timeout: 1m
    grace: 8s # if you raise it, raise the supervisor's stop timeout by as much

"""The ledger and the queues, in Redis. lua/lib/keys.lua lists every key."""

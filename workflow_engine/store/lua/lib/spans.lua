-- The span of a traced run or call is queued by the transition that ends it. That happens once,
-- however many workers and replays it took, and also when no worker is left to see it.

local MAX_SPANS = 100000
local SPANS_LIFETIME = 86400000 -- in case no worker that exports them is left

local function queue_span(run, span)
  local key = spans_key(run.spanQueue)
  span.runId, span.endedAt = run.runId, now
  if redis.call('RPUSH', key, cjson.encode(span)) > MAX_SPANS then
    redis.call('LPOP', key)
  end
  redis.call('PEXPIRE', key, SPANS_LIFETIME)
end

-- `entry` is the ledger's entry for the call's start, retry or end. A start's caller saves the job.
local function trace_call(run, job, entry)
  job.startedAt = job.startedAt or now
  if entry.outcome then
    queue_span(run, {
      type = 'call',
      seq = job.seq,
      startedAt = job.startedAt,
      worker = job.worker,
      attempts = job.attempts,
      outcome = entry.outcome,
      error = entry.error,
      errorType = entry.errorCode or entry.kind,
      exitCode = entry.exitCode,
      model = entry.model,
      usage = not entry.reused and entry.usage or nil,
      isReused = entry.reused,
      childRunId = job.child,
    })
  end
end

local function trace_run(run)
  queue_span(run, {
    type = 'run',
    name = run.name,
    startedAt = run.startedAt,
    worker = run.worker,
    outcome = run.stopReason,
    error = run.error,
    errorType = run.errorCode,
    usage = run.usage,
    parent = run.parent,
    resumedFrom = run.resumedFrom,
  })
end

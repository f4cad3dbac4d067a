-- Task events for Flower that the task's own worker cannot be relied on to send.
-- Whichever worker beats next sends them.

local OVERTAKING = 1000 -- a last word waits this long, so that no earlier event can follow it

local function task_event(run, job, event, cause)
  local id = job.seq == SCRIPT_JOB and run.runId or job_name(run.runId, job.seq)
  return cjson.encode({ id = id, event = event, cause = cause and string.match(cause, '^[^\n]*') })
end

local function notify_retry(run, job)
  job.needsEvent = true
  redis.call('ZADD', TASK_EVENTS, now, task_event(run, job, 'retried', job.reason))
end

local function notify_end(run, job, outcome, cause, is_known_to_its_worker)
  if job.attempts == 0 then
    return
  end
  local events = { completed = 'succeeded', cancelled = 'revoked' }
  local event = task_event(run, job, events[outcome] or 'failed', cause)
  if is_known_to_its_worker and job.state == 'running' and not job.needsEvent then
    redis.call('ZADD', endings_key(job.workerId), now, event)
  else
    redis.call('ZADD', TASK_EVENTS, now + OVERTAKING, event)
  end
end

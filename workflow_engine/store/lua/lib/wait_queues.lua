-- Queues in which a run's calls wait their turn, first in, first out. A job is in one at most.

local function call_next(run, wait_queue)
  local seq = redis.call('LINDEX', run_key(run.runId, wait_queue), 0)
  if seq then
    redis.call('PUBLISH', run_key(run.runId, 'turn:' .. seq), '')
  end
end

-- Joins the line if need be, and says whether the job is at its head.
local function is_first_in(run, job, wait_queue)
  local key = run_key(run.runId, wait_queue)
  if job.line ~= wait_queue then
    job.line = wait_queue
    save_job(run, job)
    redis.call('RPUSH', key, job.seq)
  end
  return tonumber(redis.call('LINDEX', key, 0)) == job.seq
end

local function leave_wait_queue(run, job)
  if job.line then
    redis.call('LREM', run_key(run.runId, job.line), 1, job.seq)
    call_next(run, job.line)
    job.line = nil
  end
end

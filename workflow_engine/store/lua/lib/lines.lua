-- Lines in which a run's calls wait their turn, first in, first out. A job is in one at most.

local function call_next(run, line)
  local seq = redis.call('LINDEX', run_key(run.runId, line), 0)
  if seq then
    redis.call('PUBLISH', run_key(run.runId, 'turn:' .. seq), '')
  end
end

-- Joins the line if need be, and says whether the job is at its head.
local function is_first_in(run, job, line)
  local key = run_key(run.runId, line)
  if job.line ~= line then
    job.line = line
    save_job(run, job)
    redis.call('RPUSH', key, job.seq)
  end
  return tonumber(redis.call('LINDEX', key, 0)) == job.seq
end

local function leave_line(run, job)
  if job.line then
    redis.call('LREM', run_key(run.runId, job.line), 1, job.seq)
    call_next(run, job.line)
    job.line = nil
  end
end

-- A parked job has no owner: no process, slot, checkout or connection. It has saved its state, in
-- its journal or the ledger, and is queued again at a time or when what it waits for has happened.

local WAKE_EARLY = 300 -- so that a script has been replayed by the time its timer is due

local function park(run, job, holdup, wake_at)
  job.state = 'parked'
  save_job(run, job)
  if job.seq == SCRIPT_JOB then
    run.isParked, run.wakeAt = true, wake_at
    wake_at = wake_at and wake_at - WAKE_EARLY
  else
    run.holdup = holdup
    count_calls(run, job, 'parked', 1)
  end
  if wake_at then
    redis.call('ZADD', WAKES, wake_at, job_name(run.runId, job.seq))
  end
end

local function leave_parking(run, job)
  if job.state ~= 'parked' then
    return
  end
  redis.call('ZREM', WAKES, job_name(run.runId, job.seq))
  if job.seq == SCRIPT_JOB then
    run.isParked, run.wakeAt = nil, nil
  else
    redis.call('ZREM', run_key(run.runId, 'reserving'), job.seq)
    redis.call('SREM', run_key(run.runId, 'paused'), job.seq)
    redis.call('ZREM', run_key(run.runId, 'following'), job.seq)
    count_calls(run, job, 'parked', -1)
  end
end

local function wake(run, job)
  leave_parking(run, job)
  send(run, job)
end

local function wake_script(run)
  if run.isParked then
    wake(run, get_job(run, SCRIPT_JOB))
  end
end

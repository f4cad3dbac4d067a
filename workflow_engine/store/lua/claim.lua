-- Gives a queued job to the worker that got its message. A second message finds it taken.
-- Replies with the call, the git head, its saved turns, the time that it has taken and any revised
-- config; or with the time and what is stored of the run; or with 'unfit', if the worker should
-- pass the job on; or with nothing.

local function begin_attempt(run, job, request)
  revoke_claim(job)
  job.token, job.workerId, job.worker = request.token, request.workerId, request.worker
  job.reported, job.revision = {}, run.revision
  if job.isContinuing then -- a call that was parked is still in the same attempt
    job.isContinuing = nil
    return
  end
  job.attempts = job.attempts + 1
  if job.seq == SCRIPT_JOB then
    run.status = run.status == 'queued' and 'running' or run.status
    run.worker = job.worker
    run.spanQueue = request.isTraced and not run.dryRun and job.queue or run.spanQueue
  elseif job.attempts == 1 then
    call_entry(run, job, 'workflow/agent-start', {})
  else
    call_entry(run, job, 'workflow/agent-retry', { attempt = job.attempts, reason = job.reason })
  end
end

local noted = {}

-- Sweeps must know of a worker that holds a claim, even if it dies before its next beat.
local function note_worker(job)
  if not noted[job.workerId] then
    redis.call('HSETNX', WORKERS, job.workerId, cjson.encode({ name = job.worker, beat = now }))
    noted[job.workerId] = true
  end
end

return each_request(function(request)
  local run = edit_run(request.runId)
  local job = run and get_job(run, request.seq)
  if not job then
    return
  end
  if job.token == request.token and job.state ~= 'parked' then
    -- Its worker is back from the dead, or did not hear the reply.
    job.losses = job.losses - (job.state == 'queued' and 1 or 0)
  elseif job.state == 'queued' and not request.renewal then
    if run.isPaused and job.seq ~= SCRIPT_JOB then
      leave_worker(run, job)
      revoke_claim(job)
      job.token = nil
      redis.call('SADD', run_key(run.runId, 'paused'), job.seq)
      return park(run, job)
    end
    if request.unfitness then
      note_unfitness(job, request.workerId, request.unfitness)
    end
    if has_fitter_worker(job, request.workerId) then
      save_job(run, job)
      return 'unfit'
    end
    local limit = full_limit(run, job, request.rateLimit)
    if limit then
      unassign(run, job)
      park_at_limit(run, job, limit)
      return admit(run)
    end
    if job.turns == 0 then -- it has only the steps of an attempt that cannot be continued
      redis.call('UNLINK', journal_key(run.runId, job.seq))
    end
    begin_attempt(run, job, request)
  else
    return
  end
  unassign(run, job)
  job.state = 'running'
  count_running(run, job, 1)
  save_job(run, job)
  redis.call('HSET', worker_key(job.workerId), job.token, job_name(run.runId, job.seq))
  note_worker(job)

  if request.renewal then
    return 1
  elseif job.seq == SCRIPT_JOB then
    local stored = redis.call('HMGET', run_key(run.runId, 'run'), 'program', 'firstTerms', 'terms')
    return { now, cjson.encode(run), stored[1], stored[2] or stored[3] }
  end
  local call = redis.call('HGET', run_key(run.runId, 'calls'), job.seq)
  local revised = run.revision and redis.call('HGET', run_key(run.runId, 'run'), 'terms')
  return { call, run.head or false, job.turns or 0, job.elapsedMs or 0, revised or false }
end)

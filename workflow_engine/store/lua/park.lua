-- Parks a running job at its own worker's wish. A script is parked only if it has seen the whole
-- ledger and none of its calls is moving; the reply says whether it was.

local MAX_PACKED_ENTRIES = 20

-- Redis sets 4 KB aside for a stream to grow into, which is half of what a small sleeping run
-- takes. A copy has no such room.
local function pack_ledger(run)
  if run.length <= MAX_PACKED_ENTRIES then
    local ledger, copy = run_key(run.runId, 'ledger'), run_key(run.runId, 'ledger-copy')
    redis.call('COPY', ledger, copy, 'REPLACE')
    redis.call('RENAME', copy, ledger)
  end
end

local function park_call(run, job, request)
  extend_journal(run, job, request.journal)
  record_usage(run, job, request.usage)
  job.elapsedMs, job.wants, job.isContinuing = request.elapsedMs, request.wants, true
  if run.stopReason then
    end_call(run, job, { outcome = 'cancelled' })
    return move_on(run)
  end
  leave_worker(run, job)
  job.token = nil
  if not job.isRequesting then -- as it still is, if it waits for a batch
    end_reservation(run, job)
  end
  park(run, job, request.holdup, request.waitMs and now + request.waitMs)
  if request.wants then
    redis.call('ZADD', run_key(run.runId, 'reserving'), -(job.turns or 0), job.seq)
    when_done[run] = wake_for_budget
  elseif request.prefix then
    follow_leader(run, job, request.prefix)
  elseif request.batchRequest then
    await_batch(run, job, request.batchRequest)
  elseif request.waitMs == 0 then
    wake(run, job)
  end
  admit(run)
end

return each_request(function(request)
  local run, job = held_job(request)
  if not job or job.state ~= 'running' then
    return 'fenced'
  end
  local is_script = job.seq == SCRIPT_JOB
  local must_end = run.stopReason and not run.going -- a parent waits for its children to end
  if is_script and (must_end or run.length ~= request.length or run.admitted > (run.parked or 0)) then
    return
  end
  job.reason = request.holdup
  notify_retry(run, job)
  if is_script then
    unassign(run, job)
    job.token = nil
    park(run, job, request.holdup, request.wakeAt)
    pack_ledger(run)
  else
    note_folder(run, request.folder)
    park_call(run, job, request)
  end
  return 1
end)

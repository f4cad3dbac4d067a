-- Claims on jobs, and the ends of calls and runs.

local stop, move_on -- a parent and its children call these for each other

-- Returns nothing unless the request's token holds the job.
local function held_job(request)
  local run = edit_run(request.runId)
  local job = run and get_job(run, request.seq)
  if job and job.token == request.token then
    return run, job
  end
end

-- As `each_request`, but a request whose token no longer holds its job is answered 'fenced'.
local function each_held_job(transition)
  return each_request(function(request)
    local run, job = held_job(request)
    if not job then
      return 'fenced'
    end
    return transition(request, run, job)
  end)
end

local function revoke_claim(job)
  if job.token then
    redis.call('PUBLISH', worker_key(job.workerId), job.token)
  end
end

local function count_running(run, job, change)
  if job.seq ~= SCRIPT_JOB then
    run.running = math.max((run.running or 0) + change, 0)
  end
end

-- Takes the job off its worker, or off the list of messages to send again.
local function unassign(run, job)
  if job.state == 'running' then
    count_running(run, job, -redis.call('HDEL', worker_key(job.workerId), job.token))
  elseif job.state == 'queued' then
    redis.call('ZREM', sent_key(job.queue), job_name(run.runId, job.seq))
  end
end

local function leave_worker(run, job)
  unassign(run, job)
  leave_limits(run, job)
  leave_wait_queue(run, job)
end

local function end_attempt(run, job)
  leave_worker(run, job)
  leave_parking(run, job)
  if not (job.batchRequests and job.isRequesting) then -- A request in a batch outlives a worker.
    end_reservation(run, job)
  end
end

-- Keeps the newest fingerprint of a folder workspace.
local function note_folder(run, folder)
  if folder and folder.time >= (run.folder and run.folder.time or 0) then
    run.folder = folder
  end
end

local function call_entry(run, job, type, fields)
  fields.type, fields.seq, fields.label, fields.phase = type, job.seq, job.label, job.phase
  fields.childId, fields.worker = job_name(run.runId, job.seq), job.worker
  fields.parent, fields.childRunId = run.parent, job.child
  if fields.outcome and not run.repositories then -- a child counts its own calls
    add_totals({ [fields.reused and 'reused' or fields.outcome] = 1 })
    run.commandsFailed = fields.exitCode and (run.commandsFailed or 0) + 1 or run.commandsFailed
  end
  if run.spanQueue then
    trace_call(run, job, fields)
  end
  append(run, fields)
end

local function count_towards_pause(run)
  run.callsEnded = (run.callsEnded or 0) + 1
  run.callsUntilPause = run.callsUntilPause and run.callsUntilPause - 1
  if run.callsUntilPause == 0 then
    run.isPaused, run.isForecast, run.callsUntilPause = true, true, nil
    if not run.stopReason then
      queue_post(run, 'waiting')
    end
  end
end

-- A call that no worker ever claimed has no start, and so gets no end.
local function end_call(run, job, result, is_its_own)
  if job.state == 'asking' then
    close_question(run, job)
  elseif job.state == 'delegated' then
    close_child(run, job)
    count_towards_pause(run)
  else
    notify_end(run, job, result.outcome, result.error, is_its_own)
    if result.outcome == 'failed' and not run.stopReason then
      release_followers(run, job.seq) -- so that another leads
    end
    if job.batchRequests then
      leave_batches(run, job, result)
    end
    end_attempt(run, job)
    count_calls(run, job, 'open', -1)
    if job.state ~= 'waiting' then
      count_calls(run, job, 'admitted', -1)
    end
    count_towards_pause(run)
    archive_later(run, job, result)
  end
  redis.call('HDEL', run_key(run.runId, 'jobs'), job.seq)
  if job.attempts > 0 then
    run.agentsFailed = run.agentsFailed + (result.outcome == 'failed' and 1 or 0)
    local has_acted = result.acted or result.acted == nil and job.mayAct
    result.endsReuse = job.endsReuse or run.resumedFrom and has_acted or nil
    run.reuseEnded = run.reuseEnded or (result.outcome ~= 'cancelled' and result.endsReuse) or nil
    result.usage, result.turns, result.head = job.usage, job.turns, job.head
    result.continued = job.continued
    call_entry(run, job, 'workflow/agent-end', result)
  else
    run.agentsUnstarted = (run.agentsUnstarted or 0) + 1
  end
end

local function stop_from_outside(run, outcome)
  local script = not run.mustPublish and get_job(run, SCRIPT_JOB)
  if script then -- It may be busy, and so deaf to its ledger.
    script.needsEvent = true
    save_job(run, script)
    revoke_claim(script)
  end
  stop(run, outcome)
end

-- The parent's call stays open until the child has published its branch.
local function stop_child(parent, job, cause)
  stop_from_outside(edit_run(job.child), {
    stopReason = parent.interrupted and 'error' or 'cancelled',
    error = cause or parent.error,
    errorCode = not parent.interrupted and 'CANCELLED' or nil,
    interrupted = parent.interrupted,
    isOrphaned = parent.interrupted,
  })
end

local function end_parents_call(child)
  local parent = edit_run(child.parentRun)
  local job = get_job(parent, parent.going[child.runId])
  job.usage = child.usage
  parent.isBudgetSpent = parent.isBudgetSpent or child.errorCode == 'BUDGET_EXCEEDED' or nil
  local result = result_of_child(child)
  if result.outcome == 'failed' and trouble_of(child) then
    parent.repositoriesFailed = (parent.repositoriesFailed or 0) + 1
  end
  end_call(parent, job, result)
  move_on(parent)
end

-- Ends a call from outside, and tells its worker to stop.
local function abort_call(run, job, result)
  if job.state == 'delegated' then
    return stop_child(run, job, result.error)
  end
  if job.state == 'running' then
    local stopping = run_key(run.runId, 'stopping')
    redis.call('SADD', stopping, job.token)
    redis.call('PEXPIRE', stopping, run.graceMs)
  end
  revoke_claim(job)
  end_call(run, job, result)
end

-- The message is the run's record and its value, one a line, or is empty if the value is large.
local function publish_result(run)
  local key, message = run_key(run.runId, 'run'), ''
  if redis.call('HSTRLEN', key, 'value') <= MAX_MESSAGE_BYTES / 16 then -- many may end together
    message = cjson.encode(run) .. '\n' .. (redis.call('HGET', key, 'value') or '')
  end
  redis.call('PUBLISH', run_key(run.runId, 'end'), message)
end

local function settle(run)
  local script = get_job(run, SCRIPT_JOB)
  notify_end(run, script, run.stopReason, run.error, true)
  unassign(run, script)
  leave_parking(run, script)
  redis.call('DEL', run_key(run.runId, 'jobs'), run_key(run.runId, 'timers'))
  redis.call('UNLINK', run_key(run.runId, 'prefixes'))
  redis.call('HDEL', ACTIVE, run.runId)
  run.status, run.endedAt = run.interrupted and 'interrupted' or assert(run.stopReason), now
  append(run, {
    type = 'workflow/end',
    stopReason = run.stopReason,
    error = run.error,
    errorCode = run.errorCode,
    agentsStarted = run.agentsStarted,
    agentsFailed = run.agentsFailed,
    agentsUnstarted = run.agentsUnstarted,
    commandsFailed = run.commandsFailed,
    itemsDropped = run.itemsDropped,
    itemsSkipped = run.itemsSkipped,
    usage = run.usage,
    changes = run.changes,
    dryRun = run.dryRun,
    repositories = run.repositories,
    repositoriesFailed = run.repositoriesFailed,
  })
  if run.spanQueue then
    trace_run(run)
  end
  if run.status ~= 'cancelled' then
    queue_post(run, (trouble_of(run) or run.repositoriesFailed) and 'failed' or 'completed')
  end
  publish_result(run)
  if run.parentRun then
    end_parents_call(run)
  end
end

-- What follows the end of a call: the next one gets its slot, or a stopping run settles.
function move_on(run)
  if run.status == 'running' then
    admit(run)
    wake_script(run)
  elseif run.status == 'stopping' and run.open == 0 then
    if not run.mustPublish then
      settle(run)
    elseif not run.isPublishDue then
      run.isPublishDue = true
      wake_script(run)
      append(run, { type = 'publish' }) -- whoever does that then sends settle.lua
    end
  end
end

-- Gives the run its outcome, unless it has one: the first wins. Its calls are cancelled,
-- but `outcome.drain` lets those that are being paid for finish.
function stop(run, outcome)
  if run.endedAt then
    return
  end
  if outcome.isOrphaned and run.mustPublish then
    -- Nobody is left to publish its branch, so the run is not whole, whatever its script did.
    run.mustPublish, run.stopReason = nil, nil
    redis.call('HDEL', run_key(run.runId, 'run'), 'value')
  end
  if not run.stopReason then
    run.status, run.stopReason = 'stopping', outcome.stopReason
    run.error, run.errorCode = outcome.error, outcome.errorCode
    run.interrupted = outcome.interrupted
    if outcome.value then
      redis.call('HSET', run_key(run.runId, 'run'), 'value', outcome.value)
    end
  end
  for queue in pairs(run.agentQueues) do
    redis.call('UNLINK', waiting_key(run.runId, queue))
  end
  for _, text in hash_items(run_key(run.runId, 'jobs')) do
    local job = cjson.decode(text)
    if job.seq ~= SCRIPT_JOB and not (outcome.drain and job.state == 'running') then
      abort_call(run, job, { outcome = 'cancelled' })
    end
  end
  move_on(run)
end

local function give_up(run, job, reason)
  local cause = string.format(
    'gave up after %d lost attempts (limits.max_attempts); the last: %s', job.losses, reason)
  if job.seq == SCRIPT_JOB then
    stop(run, { stopReason = 'error', errorCode = 'RESOURCE_LIMIT', error = cause, isOrphaned = true })
  else
    abort_call(run, job, { outcome = 'failed', error = cause })
    move_on(run)
  end
end

-- Queues a running job again. Only a loss counts towards the cap; a hand-over is free.
local function requeue(run, job, reason, is_loss)
  -- The cap is for a run that gets nowhere, not for one that lives long or has a deadly neighbour.
  if job.seq == SCRIPT_JOB and job.lengthAtLoss ~= run.length then
    job.losses, job.lengthAtLoss = 0, run.length
  end
  job.isContinuing = nil
  job.reason, job.losses = reason, job.losses + (is_loss and 1 or 0)
  if job.losses >= run.maxAttempts then
    give_up(run, job, reason)
  elseif run.stopReason and job.seq ~= SCRIPT_JOB then
    abort_call(run, job, { outcome = 'cancelled' })
    move_on(run)
  else
    end_attempt(run, job)
    notify_retry(run, job)
    send(run, job)
  end
end

-- Queues a running job again at its own worker's wish, which ends that worker's claim.
local function hand_back(run, job, reason, is_loss)
  unassign(run, job)
  job.state, job.token = 'queued', nil
  requeue(run, job, reason, is_loss)
end

local function link_to_predecessor(run)
  local predecessor = run.resumedFrom and not run.dryRun and edit_run(run.resumedFrom)
  if predecessor then
    predecessor.resumedBy = predecessor.resumedBy or {}
    predecessor.resumedBy[run.runId] = run.startedAt
  end
end

local function new_job(seq, queue)
  return { seq = seq, queue = queue, state = 'waiting', attempts = 0, losses = 0, usage = {} }
end

-- Records a call and returns its job, or nothing if the call is known already.
local function accept(run, call)
  if redis.call('HSETNX', run_key(run.runId, 'digests'), call.seq, call.digest) == 1 then
    redis.call('HSET', run_key(run.runId, 'calls'), call.seq, call.call)
    run.agentsStarted = run.agentsStarted + 1
    local job = new_job(call.seq, call.queue)
    job.label, job.phase, job.endsReuse = call.label, call.phase, call.endsReuse
    job.model, job.mayAct = call.model, call.mayAct
    if call.continues then
      inherit_journal(run, job, call.continues)
    end
    return job
  end
end

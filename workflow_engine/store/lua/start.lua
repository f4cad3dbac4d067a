-- Creates a run and queues its script. Replies with the run's id, which is an earlier
-- run's if that one was started with the same key, or has resumed the same run.
-- A schedule's run is created only together
-- with the record of its fire, and the reply is empty if another worker was first.
-- A child is created together with its parent's call, and the reply is empty if the parent may
-- start none for now.

local function newest_successor(run)
  local newest
  for successor_id in pairs(run.resumedBy or {}) do
    local successor = edit_run(successor_id)
    if successor and (not newest or successor.startedAt > newest.startedAt) then
      newest = successor
    end
  end
  return newest
end

-- A budget holds over a whole chain of resumes, so a run starts from the most that it has spent.
local function carry_charges(run, earlier)
  for unit, amount in pairs(earlier.charged) do
    run.charged[unit] = math.max(run.charged[unit] or 0, amount)
  end
  for successor_id in pairs(earlier.resumedBy or {}) do
    if edit_run(successor_id) then
      carry_charges(run, edit_run(successor_id))
    end
  end
end

local function become_parent(run, earlier_children)
  run.going, run.reuseEnded = {}, true -- it needs its predecessor's children, and not its results
  for _, child_id in ipairs(earlier_children) do
    if edit_run(child_id) then
      hold_child(run, edit_run(child_id))
    end
  end
end

local function parent_to_join(child)
  local parent = held_job(child.claim)
  local is_known = parent and redis.call('HEXISTS', run_key(parent.runId, 'digests'), child.call.seq) == 1
  return parent and not (is_known or parent.stopReason or parent.isPaused) and parent
end

local function become_child(run, parent, child)
  local job = accept(parent, child.call)
  job.worker, job.child = child.claim.worker, run.runId
  call_entry(parent, job, 'workflow/agent-start', {})
  open_child(parent, job, run)
end

return each_request(function(request)
  local run = request.record
  local earlier = run.key and redis.call('HGET', START_KEYS, run.key)
  if earlier or edit_run(run.runId) then
    return earlier or run.runId
  end
  local predecessor = run.resumedFrom and edit_run(run.resumedFrom)
  local successor = request.isSoleSuccessor and predecessor and newest_successor(predecessor)
  if successor then
    return successor.runId
  end
  local parent = request.child and parent_to_join(request.child)
  if request.child and not parent or request.fired and not swap_schedule(request.fired) then
    return ''
  end

  run.status, run.startedAt, run.usage, run.agentQueues = 'queued', now, {}, {}
  run.charged, run.reserved, run.reservations = {}, {}, 0
  if predecessor and not run.dryRun then
    carry_charges(run, predecessor)
  end
  run.length, run.notes, run.open, run.admitted = 0, 0, 0, 0
  run.agentsStarted, run.agentsFailed, run.itemsDropped = 0, 0, 0
  redis.call('HSET', run_key(run.runId, 'run'), 'meta', request.meta,
    'program', request.bundle, 'terms', request.config)
  runs[run.runId] = run
  link_to_predecessor(run)
  redis.call('ZADD', RUNS, time[1] .. string.format('%06d', time[2]), run.runId)
  redis.call('HSET', ACTIVE, run.runId, run.pool)
  if run.key then
    redis.call('HSET', START_KEYS, run.key, run.runId)
  end
  append_text(run, request.event)
  if parent then
    become_child(run, parent, request.child)
  elseif run.repositories then
    become_parent(run, request.earlierChildren)
  end

  local job = new_job(SCRIPT_JOB, request.queue)
  if request.outcome then
    save_job(run, job)
    stop(run, request.outcome)
  else
    send(run, job)
  end
  return run.runId
end)

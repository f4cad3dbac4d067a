-- A parent runs one script in many repositories, each as a child run. Each child is one of the
-- parent's calls, which is *delegated*: it is in no queue, and ends when the child settles.

-- Returns the run whose budget this one spends.
local function payer_of(run)
  return run.parentRun and edit_run(run.parentRun) or run
end

local function going_children(run)
  local children = {}
  for child_id in pairs(run.going or {}) do
    children[#children + 1] = edit_run(child_id)
  end
  return children
end

-- Returns the runs whose calls spend the same budget as this one's.
local function spenders_with(run)
  local payer = payer_of(run)
  return payer.going and going_children(payer) or { run }
end

-- Keeps a child for as long as the parent exists.
local function hold_child(parent, child)
  child.heldBy = child.heldBy or {}
  child.heldBy[parent.runId] = true
end

local function is_held(run)
  for parent_id in pairs(run.heldBy or {}) do
    if redis.call('EXISTS', run_key(parent_id, 'run')) == 1 then
      return true
    end
  end
end

local function open_child(parent, job, child)
  job.state, job.attempts = 'delegated', 1
  save_job(parent, job)
  parent.open, parent.going[child.runId] = parent.open + 1, job.seq
  child.parentRun = parent.runId
  hold_child(parent, child)
end

local function close_child(parent, job)
  parent.open, parent.going[job.child] = parent.open - 1, nil
end

-- Returns why a run that has settled did not do its work, if it did not.
local function trouble_of(run)
  return run.error or run.changes and run.changes.problem
end

-- Returns a child that has settled as the result of its parent's call.
local function result_of_child(child)
  local value = redis.call('HGET', run_key(child.runId, 'run'), 'value') or nil
  local trouble = trouble_of(child)
  if not trouble and child.agentsFailed + child.itemsDropped > 0 then
    trouble = string.format('completed in part; `wfe show %s` says what is missing', child.runId)
  end
  local is_cancelled = child.stopReason == 'cancelled' and payer_of(child).stopReason
  local outcome = is_cancelled and 'cancelled' or trouble and 'failed' or 'completed'
  return { outcome = outcome, value = value, error = trouble }
end

-- Lets a paused run go on, with new limits. A script is told of them through its ledger, so that
-- a replay sees each limit where the first execution did.

local function revise(run, request)
  local key = run_key(run.runId, 'run')
  redis.call('HSETNX', key, 'firstTerms', redis.call('HGET', key, 'terms'))
  redis.call('HSET', key, 'terms', request.config)
  run.revision = (run.revision or 0) + 1
  run.budget, run.maxCost = request.budget, request.maxCost
  run.maxConcurrent = request.maxConcurrent or run.maxConcurrent
  append(run, { type = 'limits', budget = run.budget, maxTotalAgents = request.maxTotalAgents })
  wake_script(run)
  when_done[run] = wake_for_budget
end

local function unpause(run, request)
  run.isPaused, run.isForecast, run.callsUntilPause = nil, nil, request.pauseAfter
  if request.config then
    revise(run, request)
  end
  for _, seq in ipairs(redis.call('SMEMBERS', run_key(run.runId, 'paused'))) do
    wake(run, get_job(run, seq))
  end
  admit(run)
end

return each_request(function(request)
  local run = edit_run(request.runId)
  if not run or run.stopReason or not run.isPaused then
    return
  end
  unpause(run, request)
  for _, child in ipairs(going_children(run)) do
    if not child.stopReason and request.children[child.runId] then
      unpause(child, request.children[child.runId])
    end
  end
end)

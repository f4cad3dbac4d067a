-- Reserves room in the run's budget for one model request. Replies with the output tokens that
-- it may ask for, which are 0 if the budget is spent; or with nothing, if it must wait.
-- It gets fewer than it wants only when no other request could leave more.

local function affordable(run, request, reserved)
  local function free(cap, unit)
    return cap - (run.charged[unit] or 0) - (reserved[unit] or 0)
  end
  local tokens = request.tokens
  if run.budget then
    tokens = math.min(tokens, free(run.budget, 'outputTokens'))
  end
  if run.maxCost then
    local dollars = free(run.maxCost, 'costUsd') - request.inputCost
    tokens = dollars > 0 and math.min(tokens, math.floor(dollars / request.tokenCost)) or 0
  end
  return math.max(tokens, 0)
end

return each_request(function(request)
  local run, job = held_job(request)
  if not job then
    return 'fenced'
  elseif job.reserved then
    return job.reserved.outputTokens
  elseif request.isOnlyCheck then
    return affordable(run, request, {})
  elseif not is_first_in(run, job, 'reserving') then
    return
  end
  local tokens = affordable(run, request, run.reserved)
  if tokens < request.tokens and run.reservations > 0 then
    return
  end
  leave_wait_queue(run, job)
  if tokens > 0 then
    job.reserved = { outputTokens = tokens, costUsd = request.inputCost + tokens * request.tokenCost }
    add_to(run.reserved, job.reserved, 1)
    run.reservations = run.reservations + 1
  end
  save_job(run, job)
  return tokens
end)

-- Reserves room in the run's budget for one model request. Replies with the output tokens that
-- it may ask for, which are 0 if the budget is spent, and with what the run has been charged;
-- or with nothing, if it must wait.

local function is_outranked(run, job)
  local _, _, turns = first_reserving(run)
  return turns and payer_of(run).reservations > 0 and turns > (job.turns or 0)
end

local function reserve(run, job, wanted)
  if wanted.isOnlyCheck then
    return affordable(payer_of(run), wanted, {})
  elseif job.isRequesting then
    return job.reserved.outputTokens
  end
  end_reservation(run, job)
  local tokens = not is_outranked(run, job) and try_to_reserve(run, job, wanted)
  job.isRequesting = tokens and tokens > 0 or nil
  save_job(run, job)
  return tokens
end

return each_held_job(function(request, run, job)
  local tokens = reserve(run, job, request.wanted)
  return tokens and { tokens, cjson.encode(payer_of(run).charged) }
end)

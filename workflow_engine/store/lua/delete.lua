-- Deletes a settled run, unless an unsettled one is still reusing its results.

local function is_being_resumed(run_id)
  for _, active_id in ipairs(redis.call('HKEYS', ACTIVE)) do
    if get_json(run_key(active_id, 'run'), 'record').resumedFrom == run_id then
      return true
    end
  end
end

return each_request(function(request)
  local run = get_json(run_key(request.runId, 'run'), 'record')
  if not run or not run.endedAt or is_being_resumed(run.runId) then
    return
  end
  for _, part in ipairs(RUN_PARTS) do
    redis.call('UNLINK', run_key(run.runId, part))
  end
  redis.call('ZREM', RUNS, run.runId)
  if run.key then
    redis.call('HDEL', START_KEYS, run.key)
  end
  return 1
end)

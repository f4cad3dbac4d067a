-- Keeps an answer for later runs with `--cache`. It belongs to the last run that made or used it.

return each_held_job(function(request, run)
  local owner = redis.call('HGET', ANSWER_CACHE, request.key)
  if owner then
    redis.call('HDEL', run_key(owner, 'cached'), request.key)
  end
  redis.call('HSET', run_key(run.runId, 'cached'), request.key, request.entry)
  redis.call('HSET', ANSWER_CACHE, request.key, run.runId)
end)

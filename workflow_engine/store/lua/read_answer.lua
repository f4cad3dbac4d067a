-- Replies with the answer that `--cache` has kept under a key, or with nothing.

return each_request(function(request)
  local run_id = redis.call('HGET', ANSWER_CACHE, request.key)
  return run_id and redis.call('HGET', run_key(run_id, 'cached'), request.key)
end)

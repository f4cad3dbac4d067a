-- Replies with a page of runs' records, newest first.

return each_request(function(request)
  local first = (request.before and redis.call('ZREVRANK', RUNS, request.before) or -1) + 1
  local records = {}
  for i, run_id in ipairs(redis.call('ZREVRANGE', RUNS, first, first + request.limit - 1)) do
    records[i] = redis.call('HGET', run_key(run_id, 'run'), 'record')
  end
  return records
end)

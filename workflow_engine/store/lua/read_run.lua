-- Replies with the named fields of one of a run's hashes, or with all of it.

return each_request(function(request)
  local key = run_key(request.runId, request.part)
  if request.fields then
    return redis.call('HMGET', key, unpack(request.fields))
  end
  return redis.call('HGETALL', key)
end)

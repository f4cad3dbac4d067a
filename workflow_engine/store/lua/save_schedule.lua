-- Adds or changes a schedule. Replies with whether it is now as the request has it.

return each_request(function(request)
  local key = schedule_key(request.name)
  if swap_schedule(request) and request.bundle then
    redis.call('HSET', key, 'program', request.bundle, 'terms', request.config)
  end
  return redis.call('HGET', key, 'record') == request.new
end)

-- Adds or changes a schedule. Replies with whether it is now as the request has it.

return each_request(function(request)
  local key = schedule_key(request.name)
  if swap_schedule(request) and request.program then
    redis.call('HSET', key, 'program', request.program, 'terms', request.terms)
  end
  return redis.call('HGET', key, 'record') == request.new
end)

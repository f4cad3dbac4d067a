-- Replies with one view of the schedules.

local views = {}

function views.now()
  return now
end

function views.names()
  return redis.call('ZRANGE', SCHEDULES, 0, -1)
end

function views.due()
  return redis.call('ZRANGEBYSCORE', SCHEDULES, '-inf', now)
end

function views.fields(request)
  return { now, unpack(redis.call('HMGET', schedule_key(request.name), unpack(request.fields))) }
end

return each_request(function(request)
  return views[request.view](request)
end)

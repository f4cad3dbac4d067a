-- Deletes a schedule. Its runs stay.

return each_request(function(request)
  redis.call('UNLINK', schedule_key(request.name))
  redis.call('ZREM', SCHEDULES, request.name)
end)

-- Records why a live worker passes calls on, or that it no longer does.

return each_request(function(request)
  if request.problem and redis.call('HEXISTS', WORKER_INFO, request.workerId) == 1 then
    redis.call('HSET', PROBLEMS, request.workerId, request.problem)
  else
    redis.call('HDEL', PROBLEMS, request.workerId)
  end
end)

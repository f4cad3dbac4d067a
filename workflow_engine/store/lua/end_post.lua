-- Removes a webhook post, and queues its next try, if it has one.

return each_request(function(request)
  if redis.call('ZREM', POSTS, request.post) == 1 and request.nextTry then
    redis.call('ZADD', POSTS, now + request.waitMs, request.nextTry)
  end
end)

-- Counts some pushes against a remote's limit, if all of them fit in it. The reply says whether they did.

local WINDOW = 60000

return each_request(function(request)
  local key = pushes_key(request.remote)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now - WINDOW)
  if redis.call('ZSCORE', key, request.token .. ':1') then
    return 1
  elseif redis.call('ZCARD', key) + request.count > request.limit then
    return
  end
  for ordinal = 1, request.count do
    redis.call('ZADD', key, now, request.token .. ':' .. ordinal)
  end
  redis.call('PEXPIRE', key, WINDOW)
  return 1
end)

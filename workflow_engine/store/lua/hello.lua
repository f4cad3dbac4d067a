-- Stamps the stored format if none is, and tells what decides whether this Redis can be used.

return each_request(function(request)
  if redis.call('EXISTS', FORMAT) == 0 then
    redis.call('SET', FORMAT, request.format)
  end
  return {
    redis.call('GET', FORMAT),
    redis.call('INFO', 'server') .. redis.call('INFO', 'memory') .. redis.call('INFO', 'persistence'),
  }
end)

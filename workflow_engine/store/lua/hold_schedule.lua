-- Puts off the next look at a due schedule, so that one worker and not the whole fleet asks its
-- git remote. This only saves work: `swap_schedule` is what lets no time fire twice.

local HOLD_MS = 10000

return each_request(function(request)
  local next_look = tonumber(redis.call('ZSCORE', SCHEDULES, request.name))
  if next_look and next_look <= now then
    redis.call('ZADD', SCHEDULES, now + HOLD_MS, request.name)
    return 1
  end
end)

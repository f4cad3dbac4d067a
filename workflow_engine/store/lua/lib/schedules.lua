-- Writes both keys of a schedule, provided that its record is still the one that was read.
local function swap_schedule(swap)
  if redis.call('HGET', schedule_key(swap.name), 'record') ~= (swap.old or false) then
    return false
  end
  if swap.new ~= swap.old then
    redis.call('HSET', schedule_key(swap.name), 'record', swap.new)
  end
  redis.call('ZADD', SCHEDULES, swap.nextLook or '+inf', swap.name)
  return true
end

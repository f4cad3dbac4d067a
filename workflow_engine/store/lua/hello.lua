-- Stamps the stored format if none is. Replies with that format and the ACL rules that the user
-- lacks, or with nothing on a Redis that is older than version 7.

-- Redis checks a command only with a number of arguments that it takes. This counts down, since
-- some releases crash when given too few.
local function may_run(words)
  for count = 4, 0, -1 do
    local command = { unpack(words) }
    for _ = 1, count do
      command[#command + 1] = FORMAT
    end
    local is_valid, is_allowed = pcall(redis.acl_check_cmd, unpack(command))
    if is_valid then
      return is_allowed
    end
  end
  return false -- renamed or disabled
end

-- Redis does not say whether the command or its key was denied. So a pattern is tried with two
-- commands, and commands are tried only once every pattern is allowed.
local function missing_rules(request)
  local missing = {}
  for _, pattern in ipairs(request.patterns) do
    local rule, first, second = unpack(pattern)
    if not (redis.acl_check_cmd(unpack(first)) or redis.acl_check_cmd(unpack(second))) then
      missing[#missing + 1] = rule
    end
  end
  if #missing > 0 then
    return missing
  end
  for _, words in ipairs(request.commands) do
    if not may_run(words) then
      missing[#missing + 1] = '+' .. string.lower(table.concat(words, '|'))
    end
  end
  for _, channel in ipairs(request.subscriptions) do
    if not redis.acl_check_cmd('PSUBSCRIBE', channel) then -- its rule has to equal it
      missing[#missing + 1] = '+psubscribe &' .. channel
    end
  end
  return missing
end

return each_request(function(request)
  if not redis.acl_check_cmd then
    return {}
  end
  local missing = missing_rules(request)
  if #missing > 0 then
    return { request.format, missing }
  end
  redis.call('EXISTS', FORMAT, RUNS) -- cluster mode refuses this, since their slots differ
  local stored = redis.call('GET', FORMAT)
  if not stored then
    redis.pcall('SET', FORMAT, request.format) -- if Redis takes no writes now, a later hello does it
  end
  return { stored or request.format, missing }
end)

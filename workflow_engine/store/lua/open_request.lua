-- Opens a request to a model, within its limits across the fleet. Replies with nothing for "go",
-- or with the JSON of why it must wait and for how long.

local PROBE_WAIT = 2000 -- a request that has not been refused by then is probably being served
local MAX_TURN_WAIT = 2000 -- a call that would wait longer parks, and asks again

local function hold(kind, wait_ms)
  return cjson.encode({ kind = kind, waitMs = math.ceil(wait_ms), holdup = AT_A_LIMIT })
end

local function hold_for_pause(run, limit, health, ends_at)
  return cjson.encode({
    kind = is_down(limit, health) and (limit.hasFallback and 'fall back' or 'down') or 'busy',
    waitMs = math.ceil(ends_at - now),
    holdup = holdup_at(limit, health),
    silentMs = health.failingSince and now - math.max(health.failingSince, run.startedAt),
  })
end

local function hold_for_limits(request, limit, health, name)
  local max_open, gap_ms = narrowed(limit, health)
  local open = limit_key(limit.id, 'open')
  if max_open > 0 and redis.call('SCARD', open) - redis.call('SISMEMBER', open, name) >= max_open then
    return hold('full', 0)
  elseif request.hasWaited or gap_ms == 0 then
    return
  end
  local turn = math.max(now, time_of(limit.id, 'request'))
  if turn - now > MAX_TURN_WAIT then
    return hold('full', turn - now)
  end
  set_time(limit.id, 'request', turn + gap_ms)
  return turn > now and hold('turn', turn - now)
end

local function open_request(run, job, limit, health, name)
  redis.call('SADD', limit_key(limit.id, 'open'), name)
  job.limits = job.limits or {}
  if job.limits.model ~= limit.id and not job.limits[limit.id] then -- a fallback
    job.limits[limit.id] = limit.id
    save_job(run, job)
  end
  if health.trouble then -- so the others wait to see how this one fares
    health.prober = name
    set_time(limit.id, 'pause', now + PROBE_WAIT)
    save_health(limit.id, health)
  end
end

return each_held_job(function(request, run, job)
  local limit, name = request.rateLimit, job_name(run.runId, job.seq)
  local health, paused_until = health_of(limit.id), time_of(limit.id, 'pause')
  if limit.hasFallback and (health.spentUntil or 0) > now then
    return hold_for_pause(run, limit, health, health.spentUntil)
  elseif paused_until > now then
    return health.prober ~= name and hold_for_pause(run, limit, health, paused_until)
  end
  return hold_for_limits(request, limit, health, name) or open_request(run, job, limit, health, name)
end)

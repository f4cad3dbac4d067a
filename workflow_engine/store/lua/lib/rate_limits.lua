-- A rate limit holds across the fleet: { id, maxConcurrent, gapMs }, where 0 is no limit. A model
-- has one, from the settings of the worker that asks, and so do a queue's last attempts. A call
-- that cannot pass yet is parked, where it holds no worker's slot and keeps no other call waiting.
--
-- A model also has a *health*, which setback.lua and close_request.lua keep. It narrows the limit
-- after a 429, and pauses the model while it is busy or has an outage. After a pause, one request
-- goes first. 'open', beside the parts in keys.lua, is the set of jobs with a request open.

---@class Job
---@field setbacks? table<string, table> by rate limit, how its latest request has fared

---@class Health
---@field savedAt? integer
---@field wasReached boolean
---@field answers integer responses so far
---@field streak integer failures since the last response
---@field rounds integer pauses and lone failures since then
---@field failingSince? integer
---@field failedAt? integer
---@field cause? string of the last setback
---@field trouble? 'busy'|'outage' why it was paused, until a response comes
---@field prober? string the job whose request went first after the pause
---@field spentUntil? integer until when its quota is taken to be spent
---@field narrowUntil? integer until when the next two hold
---@field maxOpen? number
---@field gapMs? number

local LOOK_AHEAD = 400 -- covers the time between sweeps
local HEALTH_LASTS = 7200000
local AT_A_LIMIT = 'its calls are waiting for a rate limit'
local GAP_IN_TROUBLE = 1000 -- between calls let in, since most would only park again

---@return Health
local function health_of(limit_id)
  local health = get_json(FLEET, 'health:' .. limit_id)
  if not health or now - health.savedAt > HEALTH_LASTS then
    health = { wasReached = false, answers = 0, streak = 0, rounds = 0 }
  end
  if (health.narrowUntil or 0) < now then
    health.narrowUntil, health.maxOpen, health.gapMs = nil, nil, nil
    health.trouble = health.trouble == 'outage' and 'outage' or nil
  end
  return health
end

local function save_health(limit_id, health)
  health.savedAt = now
  set_json(FLEET, 'health:' .. limit_id, health)
end

-- Returns the most requests at once and the gap between them, as the model will bear them now.
local function narrowed(limit, health)
  local max_open = math.floor(health.maxOpen or limit.maxConcurrent)
  if limit.maxConcurrent > 0 then
    max_open = math.min(max_open, limit.maxConcurrent)
  end
  return max_open, math.max(limit.gapMs, health.gapMs or 0)
end

local function is_down(limit, health)
  return health.trouble == 'outage' or limit.hasFallback and (health.spentUntil or 0) > now
end

local function holdup_at(limit, health)
  if not (health.trouble or is_down(limit, health)) then
    return AT_A_LIMIT
  end
  local state = health.trouble == 'busy' and ' is busy' or ' is not answering'
  return (limit.name or 'its model') .. state .. (health.cause and ' (' .. health.cause .. ')' or '')
end

local function time_of(limit_id, part)
  return tonumber(redis.call('GET', limit_key(limit_id, part))) or 0
end

local function set_time(limit_id, part, time_ms)
  local text = string.format('%.3f', time_ms)
  redis.call('SET', limit_key(limit_id, part), text, 'PX', math.ceil(time_ms - now) + 1)
end

local function take_slot(limit, run_id, seq)
  local limit_id = limit.id
  local busy_until = math.max(time_of(limit_id, 'entry'), time_of(limit_id, 'request')) - LOOK_AHEAD
  if math.max(busy_until, time_of(limit_id, 'pause')) > now then
    return false
  end
  local health = health_of(limit_id)
  local max_open, gap_ms = narrowed(limit, health)
  gap_ms = math.max(gap_ms, health.trouble and GAP_IN_TROUBLE or 0)
  if max_open > 0 then
    if redis.call('SCARD', limit_key(limit_id, 'holders')) >= max_open then
      return false
    end
    redis.call('SADD', limit_key(limit_id, 'holders'), job_name(run_id, seq))
  end
  if gap_ms > 0 then
    set_time(limit_id, 'entry', math.max(now, time_of(limit_id, 'entry')) + gap_ms)
  end
  return true
end

-- Each run's calls take places one apart, starting from the front, so runs take turns.
-- A call that has begun goes to the front, while its prompt is still in the vendor's cache.
local function park_at_limit(run, job, limit)
  local parked = limit_key(limit.id, 'parked')
  local front = tonumber(redis.call('ZRANGE', parked, 0, 0, 'WITHSCORES')[2]) or 0
  run.places = run.places or {}
  run.places[limit.id] = front == 0 and 1 or math.max(front, run.places[limit.id] or 0) + 1
  local place = (job.turns or 0) > 0 and math.max(front, 1) or run.places[limit.id]
  redis.call('ZADD', parked, place, job_name(run.runId, job.seq))
  set_json(RATE_LIMITS, limit.id, limit)
  park(run, job, holdup_at(limit, health_of(limit.id)))
end

local function wake_at_limit(limit_id)
  local limit, parked = get_json(RATE_LIMITS, limit_id), limit_key(limit_id, 'parked')
  while limit do
    local name = redis.call('ZRANGE', parked, 0, 0)[1]
    if not name then
      return redis.call('HDEL', RATE_LIMITS, limit_id)
    end
    local run_id, seq = split_job_name(name)
    if not take_slot(limit, run_id, seq) then
      return
    end
    redis.call('ZREM', parked, name)
    local run = edit_run(run_id)
    wake(run, get_job(run, seq))
  end
end

local function passes(run, job, kind, limit)
  if not limit or job.limits and job.limits[kind] then
    return true
  end
  job.limits = job.limits or {}
  job.limits[kind] = limit.id
  return redis.call('HEXISTS', RATE_LIMITS, limit.id) == 0 and take_slot(limit, run.runId, job.seq)
end

-- One call may be killing every worker that it is given to. So that it takes no other's last
-- attempt with it, a queue's last attempts are made one at a time.
local function last_attempt_limit(run, job)
  local is_last = job.seq ~= SCRIPT_JOB and job.losses >= math.max(2, run.maxAttempts - 1)
  return is_last and { id = job.queue, maxConcurrent = 1, gapMs = 0 }
end

-- Whether the call has something better to do than to wait here for an outage to end: ask a
-- fallback, or let its timeoutMs run. Its requests still keep to the model's limits.
local function skips_outage(run, job, limit)
  if not (limit and is_down(limit, health_of(limit.id))) then
    return false
  end
  return limit.hasFallback
    or string.find(redis.call('HGET', run_key(run.runId, 'calls'), job.seq), '"timeoutMs":%s*%d')
end

-- The limit at which the caller must park the job, or nothing if it may be claimed now.
local function full_limit(run, job, model_limit)
  local last = last_attempt_limit(run, job)
  if not passes(run, job, 'last', last) then
    return last
  elseif not (skips_outage(run, job, model_limit) or passes(run, job, 'model', model_limit)) then
    return model_limit
  end
end

local function leave_limits(run, job)
  for _, limit_id in pairs(job.limits or {}) do
    redis.call('ZREM', limit_key(limit_id, 'parked'), job_name(run.runId, job.seq))
    redis.call('SREM', limit_key(limit_id, 'holders'), job_name(run.runId, job.seq))
    redis.call('SREM', limit_key(limit_id, 'open'), job_name(run.runId, job.seq))
    when_done[limit_id] = wake_at_limit
  end
  job.limits = nil
end

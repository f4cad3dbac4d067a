-- A rate limit holds across the fleet: { id, maxConcurrent, gapMs }, where 0 is no limit. A model
-- has one, from the settings of the worker that asks, and so do a queue's last attempts. A call
-- that cannot pass yet is parked, where it holds no worker's slot and keeps no other call waiting.

local LOOK_AHEAD = 400 -- covers the time between sweeps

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
  if limit.maxConcurrent > 0 then
    if redis.call('SCARD', limit_key(limit_id, 'holders')) >= limit.maxConcurrent then
      return false
    end
    redis.call('SADD', limit_key(limit_id, 'holders'), job_name(run_id, seq))
  end
  if limit.gapMs > 0 then
    set_time(limit_id, 'entry', math.max(now, time_of(limit_id, 'entry')) + limit.gapMs)
  end
  return true
end

-- Each run's calls take places one apart, starting from the front, so runs take turns.
local function park_at_limit(run, job, limit)
  local parked = limit_key(limit.id, 'parked')
  local front = tonumber(redis.call('ZRANGE', parked, 0, 0, 'WITHSCORES')[2]) or 0
  run.places = run.places or {}
  run.places[limit.id] = front == 0 and 1 or math.max(front, run.places[limit.id] or 0) + 1
  redis.call('ZADD', parked, run.places[limit.id], job_name(run.runId, job.seq))
  set_json(RATE_LIMITS, limit.id, limit)
  park(run, job, 'its calls are waiting for a rate limit')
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

-- The limit at which the caller must park the job, or nothing if it may be claimed now.
local function full_limit(run, job, model_limit)
  local last = last_attempt_limit(run, job)
  if not passes(run, job, 'last', last) then
    return last
  elseif not passes(run, job, 'model', model_limit) then
    return model_limit
  end
end

local function leave_limits(run, job)
  for _, limit_id in pairs(job.limits or {}) do
    redis.call('ZREM', limit_key(limit_id, 'parked'), job_name(run.runId, job.seq))
    redis.call('SREM', limit_key(limit_id, 'holders'), job_name(run.runId, job.seq))
    when_done[limit_id] = wake_at_limit
  end
  job.limits = nil
end

-- Records that a model has refused or failed a request, and pauses it across the fleet if it is
-- busy or has an outage. Replies with the JSON of how the call and the model have fared.

local MAX_PAUSE = 60000 -- whatever Retry-After says, since a quota can be raised meanwhile
local FIRST_BACKOFF, MAX_BACKOFF = 500, 15000
local OUTAGE_STREAK = 3 -- failures with no response between them
local FORGET_AFTER = 1800000 -- a failure so long ago says nothing of the time since
local FIRST_GAP, MAX_GAP, GAP_GROWS_TO = 250, 4000, 1.5
local NARROW_FOR = 60000 -- after the last pause

local function narrow(limit, health, pause_ms)
  local max_open, gap_ms = narrowed(limit, health)
  local open = redis.call('SCARD', limit_key(limit.id, 'open')) + 1
  health.maxOpen = math.max(math.min(open, max_open > 0 and max_open or open) / 2, 1)
  health.gapMs = math.min(math.max(gap_ms * GAP_GROWS_TO, FIRST_GAP), 2 * pause_ms, MAX_GAP)
end

local function pause(limit, health, setback, is_new_round)
  local backoff = math.min(FIRST_BACKOFF * 2 ^ math.min(health.rounds - 1, 16), MAX_BACKOFF)
  local asked = setback.retryAfter and setback.retryAfter * 1000
  local pause_ms = math.min(math.max(asked or backoff, FIRST_BACKOFF), MAX_PAUSE)
  local ends_at = now + pause_ms
  if not health.prober then
    ends_at = math.max(ends_at, time_of(limit.id, 'pause'))
  end
  if setback.kind == 'busy' then
    -- That a probe is refused says only that the pause was too short.
    if is_new_round and not (health.prober and health.maxOpen) then
      narrow(limit, health, pause_ms)
    end
    health.narrowUntil = ends_at + NARROW_FOR
  end
  health.trouble, health.prober = setback.kind == 'busy' and 'busy' or 'outage', nil
  set_time(limit.id, 'pause', ends_at)
end

local function note_for_model(limit, health, setback)
  if now - (health.failedAt or 0) > FORGET_AFTER then
    health.failingSince, health.streak, health.rounds = nil, 0, 0
  end
  health.failedAt, health.cause = now, setback.cause
  health.wasReached = health.wasReached or setback.kind ~= 'unreachable'
  if setback.kind == 'quota' or (setback.retryAfter or 0) * 1000 > MAX_PAUSE then
    health.spentUntil = now + MAX_PAUSE
  end
  if setback.kind == 'quota' or not health.wasReached then
    return
  end
  local is_new_round = health.prober or time_of(limit.id, 'pause') <= now
  health.failingSince = health.failingSince or now
  health.rounds = health.rounds + (is_new_round and 1 or 0)
  health.streak = health.streak + (setback.kind == 'busy' and 0 or 1)
  if setback.kind == 'busy' or health.streak >= OUTAGE_STREAK then
    pause(limit, health, setback, is_new_round)
  elseif health.prober then -- it was not refused, so the others need not wait for it
    health.trouble, health.prober = nil, nil
    redis.call('DEL', limit_key(limit.id, 'pause'))
  end
end

local function note_for_call(standing, health, setback)
  if setback.kind ~= 'busy' and setback.kind ~= 'quota' then
    standing.othersSucceed = standing.failures > 0 and health.answers > standing.answers
    if standing.othersSucceed or standing.failures == 0 then
      standing.strikes = standing.strikes + 1
    end
    standing.failures, standing.answers = standing.failures + 1, health.answers
    standing.lost = standing.lost + (setback.isLost and 1 or 0)
  end
  standing.rounds, standing.wasReached = health.rounds, health.wasReached
  standing.isDown = health.trouble == 'outage'
end

return each_held_job(function(request, run, job)
  local limit = request.rateLimit
  job.setbacks = job.setbacks or {}
  local standing = job.setbacks[limit.id] or { failures = 0, strikes = 0, lost = 0 }
  if standing.id ~= request.id then
    local health = health_of(limit.id)
    note_for_model(limit, health, request.setback)
    note_for_call(standing, health, request.setback)
    save_health(limit.id, health)
    standing.id, job.setbacks[limit.id] = request.id, standing
    save_job(run, job)
  end
  return cjson.encode(standing)
end)

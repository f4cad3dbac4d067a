-- Closes a request to a model. A response ends any outage, and widens limits that were narrowed.

local GAP_SHRINKS_TO = 0.96

local function note_answer(limit_id, health)
  if health.prober or health.trouble == 'outage' then -- but the pause of a 429 runs its course
    redis.call('DEL', limit_key(limit_id, 'pause'))
  end
  health.trouble, health.prober, health.failingSince = nil, nil, nil
  health.streak, health.rounds, health.wasReached = 0, 0, true
  health.answers = health.answers + 1
  if health.maxOpen then
    health.maxOpen = health.maxOpen + math.max(1 / health.maxOpen, 0.05)
    health.gapMs = health.gapMs * GAP_SHRINKS_TO
  end
  save_health(limit_id, health)
end

return each_request(function(request)
  local run, job = held_job(request)
  if not job then
    return
  end
  local limit_id, name = request.rateLimit.id, job_name(run.runId, job.seq)
  local was_open = redis.call('SREM', limit_key(limit_id, 'open'), name) == 1
  local health = health_of(limit_id)
  if request.isAnswered and (was_open or request.isProbe) then
    note_answer(limit_id, health)
    if job.setbacks and job.setbacks[limit_id] and not request.isProbe then
      job.setbacks[limit_id] = nil
      save_job(run, job)
    end
  end
end)

-- A worker's heartbeat. Every beat may also sweep: queue the jobs of dead workers again, send lost
-- messages again, and wake parked jobs. Replies with whether the worker had to join, any task
-- events for it to send, and the processes of the workers whose subscriptions are gone.
--
-- From here, a worker that was killed looks like one that is briefly cut off, whose requests are
-- being paid for. So a worker is dead at once only if another on its machine says that its
-- process is gone. Otherwise it is dead when its subscription has been gone for ABSENCE, or it has
-- been silent for LEASE, as when it is frozen.

local SWEEP_EVERY = 100
local ABSENCE = 5000
local LEASE = 10000
local OUTAGE = 1500 -- no sweep for this long means that nobody could reach Redis
local ANNOUNCED_WITHIN = 2000 -- of an result, by its own worker
local MAX_TASK_EVENTS = 1000
local MAX_WAKES = 200 -- in one sweep, so that new runs are not buried
local CLAIM_WITHIN = 2000 -- of a message leaving its queue

local function join(request)
  local info = cjson.decode(request.info)
  redis.call('HSET', WORKER_INFO, request.workerId, request.info)
  count_slots(info, 1)
  for queue in pairs(info.slots) do
    redis.call('HSET', LAST_WORKERS, queue, request.info)
  end
  for _, run_id in ipairs(redis.call('HKEYS', ACTIVE)) do
    admit(edit_run(run_id))
  end
end

local function is_dead(worker_id, signs, sweeps)
  if now - math.max(signs.beat, sweeps.steadySince) > LEASE then
    return true
  end
  if redis.call('PUBSUB', 'NUMSUB', worker_key(worker_id))[2] > 0 then
    return false
  end
  sweeps.absent[worker_id] = signs.process
  if now < sweeps.calmUntil then
    return false
  end
  if not signs.absentSince or signs.absentSince < sweeps.steadySince then
    signs.absentSince = now
    set_json(WORKERS, worker_id, signs)
  end
  return now - signs.absentSince >= ABSENCE
end

local function reap(sweeps, known_dead)
  local reaped = false
  sweeps.absent = {}
  for worker_id, text in hash_items(WORKERS) do
    local signs = cjson.decode(text)
    if known_dead[worker_id] or is_dead(worker_id, signs, sweeps) then
      sweeps.absent[worker_id] = nil
      remove_worker(worker_id, 'worker ' .. signs.name .. ' was lost', true)
      reaped = true
    end
  end
  return reaped
end

-- Every message with a lower ticket has left the queue, however busy the queue is.
local function oldest_ticket(queue)
  local message = redis.call('LINDEX', queue, -1)
  if message then
    return tonumber(string.match(message, '"ticket": ?(%d+)')) or 0
  end
  return redis.call('HGET', FLEET, 'ticket') + 1
end

local function resend_lost(queue, mark, at_once)
  if at_once or now - (mark.time or 0) >= CLAIM_WITHIN then
    local below = at_once and oldest_ticket(queue) or mark.ticket or 0
    for _, name in ipairs(redis.call('ZRANGEBYSCORE', sent_key(queue), 0, '(' .. below)) do
      local run_id, seq = split_job_name(name)
      local run = edit_run(run_id)
      send(run, get_job(run, seq))
    end
    if redis.call('EXISTS', sent_key(queue)) == 1 then
      set_json(QUEUES, queue, { time = now, ticket = oldest_ticket(queue) })
    else
      redis.call('HDEL', QUEUES, queue)
    end
  end
end

-- The first beat on a connection has the server's run id, since some hosts deny INFO to scripts.
-- A worker that is denied INFO altogether says instead that it has had to reconnect.
local function sweep(request)
  local sweeps = get_json(FLEET, 'sweeps') or { last = 0, calmUntil = 0 }
  local server = request.server or sweeps.server
  local restarted = request.hasReconnected or (sweeps.server and sweeps.server ~= server)
  if math.abs(now - sweeps.last) < SWEEP_EVERY and server == sweeps.server and not restarted and not next(request.dead) then
    return sweeps
  end
  if restarted or now - sweeps.last > OUTAGE then
    sweeps.steadySince = now
    -- Give the others time to come back, unless the gap only means that no worker was running.
    if restarted or not request.isFirst then
      sweeps.calmUntil = now + LEASE
    end
  end
  sweeps.last, sweeps.server = now, server

  -- A worker that died may have taken messages with it that it had not yet claimed.
  local reaped = reap(sweeps, request.dead)
  set_json(FLEET, 'sweeps', sweeps)
  for queue, mark in hash_items(QUEUES) do
    resend_lost(queue, cjson.decode(mark), reaped)
  end
  for _, limit_id in ipairs(redis.call('HKEYS', RATE_LIMITS)) do
    wake_at_limit(limit_id)
  end
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', WAKES, 0, now, 'LIMIT', 0, MAX_WAKES)) do
    local run_id, seq = split_job_name(name)
    local run = edit_run(run_id)
    local job = run and get_job(run, seq)
    if job and job.state == 'asking' then
      end_call(run, job, { outcome = 'cancelled', error = 'nobody answered in time (timeoutMs)' })
      move_on(run)
    elseif job and job.state == 'parked' then
      wake(run, job)
    end
  end
  return sweeps
end

local function take_task_events(worker_id)
  redis.call('ZREMRANGEBYSCORE', endings_key(worker_id), 0, now - ANNOUNCED_WITHIN)
  local events = redis.call('ZRANGEBYSCORE', TASK_EVENTS, 0, now, 'LIMIT', 0, MAX_TASK_EVENTS)
  if #events > 0 then
    redis.call('ZREM', TASK_EVENTS, unpack(events))
  end
  return events
end

return each_request(function(request)
  set_json(WORKERS, request.workerId, { name = request.worker, beat = now, process = request.process })
  local is_new = redis.call('HEXISTS', WORKER_INFO, request.workerId) == 0
  if is_new then
    join(request)
  end
  local absent = cjson.encode(sweep(request).absent or {})
  return { is_new and 1 or 0, request.isFirst and {} or take_task_events(request.workerId), absent }
end)

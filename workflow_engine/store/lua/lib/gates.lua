-- A gate is a limit across the fleet: { id, seats, gapMs }, where 0 is no limit. A model has one,
-- from the settings of the worker that asks, and so do a queue's last attempts. A call that cannot
-- pass yet is parked, where it holds no worker's slot, and so keeps no other call waiting.
-- `job.gates` names, by kind, each gate at which the job has a seat or is parked.

local LOOK_AHEAD = 400 -- covers the time between sweeps

local function time_of(gate_id, part)
  return tonumber(redis.call('GET', gate_key(gate_id, part))) or 0
end

local function set_time(gate_id, part, time_ms)
  local text = string.format('%.3f', time_ms)
  redis.call('SET', gate_key(gate_id, part), text, 'PX', math.ceil(time_ms - now) + 1)
end

local function take_seat(gate, run_id, seq)
  local gate_id = gate.id
  local busy_until = math.max(time_of(gate_id, 'entry'), time_of(gate_id, 'request')) - LOOK_AHEAD
  if math.max(busy_until, time_of(gate_id, 'pause')) > now then
    return false
  end
  if gate.seats > 0 then
    if redis.call('SCARD', gate_key(gate_id, 'seats')) >= gate.seats then
      return false
    end
    redis.call('SADD', gate_key(gate_id, 'seats'), job_name(run_id, seq))
  end
  if gate.gapMs > 0 then
    set_time(gate_id, 'entry', math.max(now, time_of(gate_id, 'entry')) + gate.gapMs)
  end
  return true
end

-- Each run's calls take places one apart, starting from the front, so runs take turns.
local function park(run, job, gate)
  local parked = gate_key(gate.id, 'parked')
  local front = tonumber(redis.call('ZRANGE', parked, 0, 0, 'WITHSCORES')[2]) or 0
  run.places = run.places or {}
  run.places[gate.id] = front == 0 and 1 or math.max(front, run.places[gate.id] or 0) + 1
  redis.call('ZADD', parked, run.places[gate.id], job_name(run.runId, job.seq))
  set_json(GATES, gate.id, gate)
  job.state = 'parked'
  save_job(run, job)
  count_calls(run, job, 'parked', 1)
end

local function unpark(gate_id)
  local gate, parked = get_json(GATES, gate_id), gate_key(gate_id, 'parked')
  while gate do
    local name = redis.call('ZRANGE', parked, 0, 0)[1]
    if not name then
      return redis.call('HDEL', GATES, gate_id)
    end
    local run_id, seq = split_job_name(name)
    if not take_seat(gate, run_id, seq) then
      return
    end
    redis.call('ZREM', parked, name)
    local run = edit_run(run_id)
    local job = get_job(run, seq)
    count_calls(run, job, 'parked', -1)
    send(run, job)
  end
end

local function passes(run, job, kind, gate)
  if not gate or job.gates and job.gates[kind] then
    return true
  end
  job.gates = job.gates or {}
  job.gates[kind] = gate.id
  return redis.call('HEXISTS', GATES, gate.id) == 0 and take_seat(gate, run.runId, job.seq)
end

-- One call may be killing every worker that it is given to. So that it takes no other's last
-- attempt with it, a queue's last attempts share one seat.
local function last_attempt_gate(run, job)
  local is_last = job.seq ~= SCRIPT_JOB and job.losses >= math.max(2, run.maxAttempts - 1)
  return is_last and { id = job.queue, seats = 1, gapMs = 0 }
end

-- The gate at which the caller must park the job, or nothing if it may be claimed now.
local function closed_gate(run, job, model_gate)
  local last = last_attempt_gate(run, job)
  if not passes(run, job, 'last', last) then
    return last
  elseif not passes(run, job, 'model', model_gate) then
    return model_gate
  end
end

local function leave_gates(run, job)
  if job.state == 'parked' then
    count_calls(run, job, 'parked', -1)
  end
  for _, gate_id in pairs(job.gates or {}) do
    redis.call('ZREM', gate_key(gate_id, 'parked'), job_name(run.runId, job.seq))
    redis.call('SREM', gate_key(gate_id, 'seats'), job_name(run.runId, job.seq))
    when_done[gate_id] = unpark
  end
  job.gates = nil
end

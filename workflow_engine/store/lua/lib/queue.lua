-- Sending jobs to Celery. The message is pushed by the transition that makes the job due,
-- so no crash can come between the two.

---@return Job
local function get_job(run, seq)
  return get_json(run_key(run.runId, 'jobs'), seq)
end

local function save_job(run, job)
  set_json(run_key(run.runId, 'jobs'), job.seq, job)
end

-- Celery's task protocol 2, in kombu's envelope. It only names the job.
local function celery_message(run, job, ticket)
  local headers = { lang = 'py', root_id = run.runId, ticket = ticket }
  local args, kwargs = nil, {}
  if job.seq == SCRIPT_JOB then
    headers.task, headers.id, args = 'wfe.run', run.runId, { run.runId }
  else
    headers.task, headers.id = 'wfe.agent', job_name(run.runId, job.seq)
    headers.parent_id, args = run.runId, { run.runId, job.seq }
    kwargs = { model = job.model }
  end
  headers.argsrepr, headers.kwargsrepr = cjson.encode(args), cjson.encode(kwargs)
  return cjson.encode({
    body = '[' .. headers.argsrepr .. ',' .. headers.kwargsrepr .. ',{}]',
    headers = headers,
    properties = {
      correlation_id = headers.id,
      delivery_tag = headers.id .. '/' .. ticket,
      delivery_info = { exchange = '', routing_key = job.queue },
    },
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
  })
end

-- Tickets rise, and queues are first in, first out: see `resend_lost` in beat.lua.
local function send(run, job)
  local ticket = redis.call('HINCRBY', FLEET, 'ticket', 1)
  job.state = 'queued'
  save_job(run, job)
  redis.call('LPUSH', job.queue, celery_message(run, job, ticket))
  redis.call('ZADD', sent_key(job.queue), ticket, job_name(run.runId, job.seq))
  redis.call('HSETNX', QUEUES, job.queue, '{}')
end

-- Changes one of the run's counts of calls, in all and for the job's queue.
local function count_calls(run, job, count, change)
  local queue = run.agentQueues[job.queue] or { open = 0, admitted = 0, parked = 0 }
  run.agentQueues[job.queue] = queue
  queue[count], run[count] = queue[count] + change, (run[count] or 0) + change
  if count == 'open' and redis.call('HINCRBY', FLEET, 'calls:' .. job.queue, change) == 0 then
    redis.call('HDEL', FLEET, 'calls:' .. job.queue)
  end
end

-- Parked calls count against a cap that the user set, and not against the workers' slots.
local function free_slots(run, name, queue)
  local slots = tonumber(redis.call('HGET', SLOTS, name)) or 0
  if run.maxConcurrent > 0 then
    return slots > 0 and run.maxConcurrent - run.admitted or 0
  end
  return math.max(slots, 1) + queue.parked - queue.admitted
end

-- Sends waiting calls while the run has free slots. No run ever has more calls in a queue
-- than the workers have slots, so a huge one cannot bury a small one. Each queue is filled on
-- its own, so that one with no worker holds up no other.
local function admit(run)
  if run.open == run.admitted or run.isPaused then
    return
  elseif (run.parked or 0) > 0 and redis.call('EXISTS', run_key(run.runId, 'reserving')) == 1 then
    return -- no call begins while begun ones wait for the budget
  end
  for name, queue in pairs(run.agentQueues) do
    local waiting = queue.open - queue.admitted
    local count = waiting > 0 and math.min(waiting, free_slots(run, name, queue)) or 0
    if run.callsUntilPause then
      count = math.min(count, run.callsUntilPause - run.admitted)
    end
    for _, seq in ipairs(count > 0 and redis.call('LPOP', waiting_key(run.runId, name), count) or {}) do
      local job = get_job(run, seq)
      count_calls(run, job, 'admitted', 1)
      send(run, job)
    end
  end
end

-- Sending jobs to Celery. The message is pushed by the transition that makes the job due,
-- so no crash can come between the two.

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

local function count_open(queue, change)
  if redis.call('HINCRBY', FLEET, 'calls:' .. queue, change) == 0 then
    redis.call('HDEL', FLEET, 'calls:' .. queue)
  end
end

-- Parked calls count against a cap that the user set, and not against the workers' slots.
local function slots_of(run)
  if run.maxConcurrent > 0 then
    return run.maxConcurrent
  end
  local slots = run.parked or 0
  for queue in pairs(run.agentQueues) do
    slots = slots + (redis.call('HGET', SLOTS, queue) or 0)
  end
  return math.max(slots, (run.parked or 0) + 1)
end

-- Sends waiting calls while the run has free slots. No run ever has more calls in a queue
-- than the workers have slots, so a huge one cannot bury a small one.
local function admit(run)
  local free = run.open > run.admitted and math.min(run.open, slots_of(run)) - run.admitted or 0
  if free <= 0 then
    return
  end
  for _, seq in ipairs(redis.call('LPOP', run_key(run.runId, 'waiting'), free) or {}) do
    run.admitted = run.admitted + 1
    send(run, get_job(run, seq))
  end
end

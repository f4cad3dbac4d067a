-- Sending jobs to Celery. The message is pushed by the transition that makes the job due,
-- so no crash can come between the two.

local MAX_SENT_AT_ONCE = 1000 -- Lua passes fewer than 8,000 arguments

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
local function send_all(run, queue, jobs)
  local ticket = redis.call('HINCRBY', FLEET, 'ticket', #jobs) - #jobs
  local records, messages, sent = {}, {}, {}
  for i, job in ipairs(jobs) do
    job.state = 'queued'
    records[2 * i - 1], records[2 * i] = job.seq, cjson.encode(job)
    messages[i] = celery_message(run, job, ticket + i)
    sent[2 * i - 1], sent[2 * i] = ticket + i, job_name(run.runId, job.seq)
  end
  redis.call('HSET', run_key(run.runId, 'jobs'), unpack(records))
  redis.call('LPUSH', queue, unpack(messages))
  redis.call('ZADD', sent_key(queue), unpack(sent))
  redis.call('HSETNX', QUEUES, queue, '{}')
end

local function send(run, job)
  send_all(run, job.queue, { job })
end

local open_changes = {} -- queue -> how this batch changes the fleet's count of its open calls

local function save_open_changes()
  for queue, change in pairs(open_changes) do
    if redis.call('HINCRBY', FLEET, 'calls:' .. queue, change) == 0 then
      redis.call('HDEL', FLEET, 'calls:' .. queue)
    end
  end
end

-- Changes one of the run's counts of calls, in all and for the job's queue.
local function count_calls(run, job, count, change)
  local queue = run.agentQueues[job.queue] or { open = 0, admitted = 0, parked = 0 }
  run.agentQueues[job.queue] = queue
  queue[count], run[count] = queue[count] + change, (run[count] or 0) + change
  if count == 'open' then
    open_changes[job.queue] = (open_changes[job.queue] or 0) + change
    when_done[open_changes] = save_open_changes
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
-- its own, so that one with no worker holds up no other. `unsaved` has jobs by seq that
-- are not stored yet.
---@param unsaved? table<integer, Job>
local function admit(run, unsaved)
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
    for left = count, 1, -MAX_SENT_AT_ONCE do
      local jobs = redis.call('LPOP', waiting_key(run.runId, name), math.min(left, MAX_SENT_AT_ONCE))
      for i, seq in ipairs(jobs or {}) do
        jobs[i] = unsaved and unsaved[tonumber(seq)] or get_job(run, seq)
        count_calls(run, jobs[i], 'admitted', 1)
      end
      if jobs then
        send_all(run, name, jobs)
      end
    end
  end
end

-- Migrates stored format 1 to 2, in one step. Replies with the names of the live workers that
-- still write format 1, if there are any, and then changes nothing.

local SILENT_MS = 10000

local function live_workers()
  local names = {}
  for worker_id, text in hash_items(WORKERS) do
    local signs = cjson.decode(text)
    local is_present = redis.call('PUBSUB', 'NUMSUB', worker_key(worker_id))[2] > 0
    if is_present and now - signs.beat < SILENT_MS then
      names[#names + 1] = signs.name
    end
  end
  return names
end

-- Format 1 called a rate limit a gate. A call that was parked at one asks again.
local function leave_gates(run, job)
  for _, gate_id in pairs(job.gates or {}) do
    redis.call('DEL', 'wfe:model:' .. gate_id .. ':seats', 'wfe:model:' .. gate_id .. ':parked')
  end
  job.gates, run.parked = nil, 0
  job.isRequesting = job.reserved and true
  job.line = job.line == 'landing' and job.line or nil
  if job.state == 'parked' then
    send(run, job)
  end
  save_job(run, job)
end

-- Format 1 kept one list of waiting calls for all of a run's queues, and no counts by queue.
local function split_by_queue(run)
  for name in pairs(run.agentQueues) do
    run.agentQueues[name] = { open = 0, admitted = 0, parked = 0 }
  end
  for _, text in hash_items(run_key(run.runId, 'jobs')) do
    local job = cjson.decode(text)
    local queue = run.agentQueues[job.queue]
    if queue then
      queue.open = queue.open + 1
      queue.admitted = queue.admitted + (job.state == 'waiting' and 0 or 1)
      leave_gates(run, job)
    end
  end
  for _, seq in ipairs(redis.call('LRANGE', run_key(run.runId, 'waiting'), 0, -1)) do
    redis.call('RPUSH', waiting_key(run.runId, get_job(run, seq).queue), seq)
  end
  redis.call('UNLINK', run_key(run.runId, 'waiting'), run_key(run.runId, 'reserving'))
end

return each_request(function()
  if redis.call('GET', FORMAT) ~= '1' then
    return {}
  end
  local old_workers = live_workers()
  if #old_workers > 0 then
    return old_workers
  end
  for _, run_id in ipairs(redis.call('HKEYS', ACTIVE)) do
    split_by_queue(edit_run(run_id))
  end
  -- What its workers said of themselves has another shape, and their jobs are queued again.
  for worker_id in hash_items(WORKERS) do
    remove_worker(worker_id, 'its worker was upgraded', false)
  end
  redis.call('DEL', LAST_WORKERS, 'wfe:gates')
  for _, run_id in ipairs(redis.call('ZRANGE', RUNS, 0, -1)) do
    link_to_predecessor(get_json(run_key(run_id, 'run'), 'record'))
  end
  redis.call('SET', FORMAT, 2)
  return {}
end)

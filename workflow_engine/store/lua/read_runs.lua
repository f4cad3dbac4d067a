-- Replies with the record of one run, of all that have not ended, or of a page of them, newest
-- first; or with the ids that have a prefix. A run that has not ended also says which of its queues
-- no worker serves, and keeps its holdup only while it holds.

local SILENCE = 5000

-- Only a live worker can take a dead one off the lists, so the last ones to die stay on them.
local is_fleet_silent = now - (get_json(FLEET, 'sweeps') or { last = now }).last > SILENCE

local function ids_with(prefix)
  local found = {}
  for _, run_id in ipairs(redis.call('ZREVRANGE', RUNS, 0, -1)) do
    if string.sub(run_id, 1, #prefix) == prefix then
      found[#found + 1] = run_id
    end
  end
  return found
end

local MAX_QUESTIONS = 100

local function describe_waiting(run)
  if (run.asking or 0) > 0 then
    local seqs = redis.call('ZRANGE', run_key(run.runId, 'questions'), 0, MAX_QUESTIONS - 1)
    run.questionCalls = redis.call('HMGET', run_key(run.runId, 'calls'), unpack(seqs))
    run.status = run.asking == run.open and 'waiting' or run.status
  end
  for _, child in ipairs(going_children(run)) do
    if (child.asking or 0) > 0 or child.isPaused then
      local what = child.isPaused and 'is paused' or 'needs an answer'
      run.holdup = string.format('its run %s %s; see `wfe show %s`', child.runId, what, child.runId)
    end
  end
  run.status = run.isPaused and 'paused' or run.status
end

local function described(run_id)
  local run = get_json(run_key(run_id, 'run'), 'record')
  if not run then
    return false
  elseif run.endedAt or run.admitted > (run.parked or 0) or run.admitted == 0 then
    run.holdup = nil
  end
  if not run.stopReason then
    describe_waiting(run)
  end
  if not run.endedAt and run.pool == 'default' then
    run.isAbandoned = is_fleet_silent and redis.call('EXISTS', SLOTS) == 1
    local queues = { ['wfe.runs.default'] = { open = 1 } }
    for name, queue in pairs(run.agentQueues) do
      queues[name] = queue
    end
    for name, queue in pairs(queues) do
      if queue.open > 0 and redis.call('HEXISTS', SLOTS, name) == 0 then
        run.unserved = run.unserved or {}
        table.insert(run.unserved, name)
      end
    end
  end
  return cjson.encode(run)
end

return each_request(function(request)
  if request.runId then
    return { described(request.runId) }
  elseif request.prefix then
    return ids_with(request.prefix)
  end
  local first = (request.before and redis.call('ZREVRANK', RUNS, request.before) or -1) + 1
  local ids = request.active and redis.call('HKEYS', ACTIVE)
    or redis.call('ZREVRANGE', RUNS, first, first + request.limit - 1)
  local records = {}
  for i, run_id in ipairs(ids) do
    records[i] = described(run_id)
  end
  return records
end)

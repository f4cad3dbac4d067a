-- Adds a call's model request to its run's open batch, or to a new one if it does not fit there.

local QUIET = 300 -- a batch is not sent so soon after a request has joined it
local MAX_WAIT = 60000 -- or later than this after its first

local function open_batch_for(run, job, request)
  local route, key = request.route, run_key(run.runId, 'batching')
  local field = job.queue .. ' ' .. route.model .. ' ' .. route.group
  local batch = get_batch(redis.call('HGET', key, field) or '')
  if batch and batch.state == 'open' then
    local count = redis.call('ZCARD', batch_key(batch.id))
    if count < route.maxRequests and batch.bytes + request.size <= route.maxBytes then
      return batch
    end
    batch.state = 'closed'
    save_batch(batch, now)
  end
  redis.call('HSET', key, field, request.id)
  return {
    id = request.id,
    runId = run.runId,
    queue = job.queue,
    state = 'open',
    route = route,
    sendBy = now + MAX_WAIT,
    bytes = 0,
    failures = 0,
  }
end

return each_held_job(function(request, run, job)
  if job.batchRequests and job.batchRequests[request.id] then
    return
  end
  local kept = { [request.id] = true }
  for _, id in ipairs(request.kept) do
    kept[id] = true
  end
  for id in pairs(job.batchRequests or {}) do
    if not kept[id] then
      drop_batch_request(run, job.seq, id)
    end
  end
  job.batchRequests = kept
  save_job(run, job)

  local batch = open_batch_for(run, job, request)
  batch.bytes = batch.bytes + request.size
  save_batch(batch, math.min(now + QUIET, batch.sendBy))
  redis.call('ZADD', batch_key(batch.id), batch.bytes, request.id)
  local calls = { [job_name(run.runId, job.seq)] = true }
  set_json(BATCH_REQUESTS, request.id, { batch = batch.id, calls = calls })
  redis.call('HSET', BATCH_TEXTS, request.id, request.body)
  redis.call('HSET', run_key(run.runId, 'batched'), request.id, job.seq)
end)

-- Gives a worker the batches of its queues that are due to be submitted, checked or cancelled.
-- Replies with the JSON of each, and the ms until it should ask again.

local LOOK_AGAIN = 250
local IDLE = 1000
local MAX_BATCHES = 20

-- A worker lists the batches that it is at work on, so one whose reply was lost is given again.
local function is_taken(batch, request)
  if batch.holder == request.workerId then
    return request.holding[batch.id]
  end
  return batch.holder and redis.call('HEXISTS', WORKERS, batch.holder) == 1
end

local function should_wait(batch, run)
  if batch.state == 'sent' or not run or run.stopReason then
    return false
  end
  local may_grow = batch.state == 'open' and now < batch.sendBy and run.admitted > (run.parked or 0)
  return run.isPaused or may_grow
end

local function take(batch, request)
  local run = get_json(run_key(batch.runId, 'run'), 'record')
  if is_taken(batch, request) or should_wait(batch, run) then
    return save_batch(batch, now + (run and run.isPaused and IDLE or LOOK_AGAIN))
  end
  local was_abandoned = batch.holder and batch.holder ~= request.workerId
  batch.holder, batch.state = request.workerId, batch.state == 'sent' and 'sent' or 'closed'
  save_batch(batch, now + LOOK_AGAIN)
  return cjson.encode({
    id = batch.id,
    route = batch.route,
    handle = batch.handle,
    ageMs = batch.sentAt and now - batch.sentAt,
    failures = batch.failures,
    failingMs = batch.failingSince and now - batch.failingSince,
    isCancelled = batch.isCancelled,
    -- An embedded run whose process went away is likely to be resumed.
    isUnwanted = not run or (run.stopReason and not run.interrupted) or nil,
    wasReached = run and run.hasSentBatch or nil,
    mayBeSent = was_abandoned and not batch.handle or nil,
  })
end

return each_request(function(request)
  local taken, wait_ms = {}, IDLE
  for _, queue in ipairs(request.queues) do
    local due = due_batches_key(queue)
    for _, batch_id in ipairs(redis.call('ZRANGEBYSCORE', due, 0, now, 'LIMIT', 0, MAX_BATCHES)) do
      taken[#taken + 1] = take(get_batch(batch_id), request)
    end
    local next_at = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
    wait_ms = next_at and math.min(wait_ms, next_at - now) or wait_ms
  end
  return { taken, math.max(wait_ms, 0) }
end)

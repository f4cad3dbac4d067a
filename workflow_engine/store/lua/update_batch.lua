-- Records what the worker that holds a batch has done or learnt. Replies with whether it holds it.

local MAX_SPLITS = 10
local WAIT_FOR_ROOM = 60000

local steps = {}

local function let_go(batch, wait_ms, holdup)
  batch.holder = nil
  save_batch(batch, now + wait_ms)
  local run = edit_run(batch.runId)
  if run and not run.stopReason then
    run.holdup = holdup
  end
end

function steps.sent(batch, request)
  batch.state, batch.handle, batch.sentAt = 'sent', request.handle, batch.sentAt or now
  save_batch(batch)
  local run = edit_run(batch.runId)
  if run then
    run.hasSentBatch = true
  end
end

function steps.cancelled(batch)
  batch.isCancelled = true
  save_batch(batch)
end

function steps.wait(batch, request)
  batch.failures = request.hasFailed and batch.failures + 1 or 0
  batch.failingSince = request.hasFailed and (batch.failingSince or now) or nil
  let_go(batch, request.waitMs, request.holdup)
end

local function wake_callers(id, record)
  for name in pairs(record.calls) do
    local run_id, seq = split_job_name(name)
    local run = edit_run(run_id)
    local job = run and get_job(run, seq)
    if job and job.awaits == id then
      job.awaits = nil
      wake(run, job)
    end
  end
end

-- A request that is given no text is forgotten, and so its call makes it again.
function steps.results(batch, request)
  for _, result in ipairs(request.results) do
    local record = get_json(BATCH_REQUESTS, result.id)
    if record and record.batch == batch.id then
      if result.text then
        remove_from_batch(batch, result.id)
        record.batch, record.isFailure = nil, result.isFailure
        set_json(BATCH_REQUESTS, result.id, record)
        redis.call('HSET', BATCH_TEXTS, result.id, result.text)
      else
        delete_batch_request(result.id, record)
      end
      wake_callers(result.id, record)
    end
  end
end

local function has_sibling_with_vendor(batch)
  for _, other_id in ipairs(redis.call('ZRANGE', due_batches_key(batch.queue), 0, -1)) do
    local other = get_batch(other_id)
    if other.id ~= batch.id and other.route.group == batch.route.group and other.state == 'sent' then
      return true
    end
  end
end

local function split(batch, half_id, count)
  batch.splits, batch.failures, batch.failingSince = (batch.splits or 0) + 1, 0, nil
  local half = cjson.decode(cjson.encode(batch))
  half.id, half.holder = half_id, nil
  for place, id in ipairs(redis.call('ZRANGE', batch_key(batch.id), math.ceil(count / 2), -1)) do
    local record = get_json(BATCH_REQUESTS, id)
    record.batch = half.id
    set_json(BATCH_REQUESTS, id, record)
    redis.call('ZREM', batch_key(batch.id), id)
    redis.call('ZADD', batch_key(half.id), place, id)
  end
  save_batch(half, now)
end

-- The vendor had no room for the batch. It waits for our others to end, or else is halved.
function steps.overflow(batch, request)
  local count = redis.call('ZCARD', batch_key(batch.id))
  local should_wait = has_sibling_with_vendor(batch)
  if not should_wait and (count == 1 or batch.splits == MAX_SPLITS) then
    return 'hopeless'
  end
  batch.state, batch.handle, batch.sentAt = 'closed', nil, nil
  if not should_wait then
    split(batch, request.halfId, count)
  end
  let_go(batch, should_wait and WAIT_FOR_ROOM or 0, request.holdup)
end

return each_request(function(request)
  local batch = get_batch(request.batchId)
  if batch and batch.holder == request.workerId then
    return steps[request.step](batch, request) or 1
  end
end)

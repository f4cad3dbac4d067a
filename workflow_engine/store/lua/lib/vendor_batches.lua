-- With `--batch`, a call's model requests are gathered into a vendor's batches. A request is known
-- by an id in its call's journal, so a call that goes on from that journal, in a resumed run too,
-- finds the request and its result. Any worker of a batch's queue may hold it for one step.
--
--   open    takes its run's requests, until it is full or a worker takes it
--   closed  is being submitted, or will be
--   sent    is with the vendor. It is deleted once each of its requests has a result.

---@class Run
---@field hasSentBatch? boolean

---@class Job
---@field batchRequests? table<string, boolean> the ids of its requests since its last turn
---@field awaits? string the one of them that it is parked for

---@class VendorBatch
---@field id string
---@field runId string the last run to ask for one of its results
---@field queue string
---@field state 'open'|'closed'|'sent'
---@field route table the provider, model and group that its requests share
---@field sendBy integer when it stops waiting for more requests
---@field bytes integer
---@field sentAt? integer
---@field handle? string what the vendor knows it by, which only its provider reads
---@field holder? string the id of the worker that is taking a step
---@field isCancelled? boolean
---@field failures integer steps in a row that failed
---@field failingSince? integer
---@field splits? integer how often it has been halved

---@class BatchRequest
---@field batch? string its batch, until it has a result
---@field calls table<string, boolean> the names of the calls whose journals have it
---@field isFailure? boolean

---@return VendorBatch
local function get_batch(batch_id)
  return get_json(BATCHES, batch_id)
end

local function save_batch(batch, due_at)
  set_json(BATCHES, batch.id, batch)
  if due_at then
    redis.call('ZADD', due_batches_key(batch.queue), due_at, batch.id)
  end
end

local function remove_from_batch(batch, id)
  redis.call('ZREM', batch_key(batch.id), id)
  if redis.call('EXISTS', batch_key(batch.id)) == 0 then
    redis.call('HDEL', BATCHES, batch.id)
    redis.call('ZREM', due_batches_key(batch.queue), batch.id)
  end
end

local function delete_batch_request(id, record)
  if record.batch then
    remove_from_batch(get_batch(record.batch), id)
  end
  redis.call('HDEL', BATCH_REQUESTS, id)
  redis.call('HDEL', BATCH_TEXTS, id)
end

-- Notes that a call has no more use for a request, which goes when no call has.
local function drop_batch_request(run, seq, id)
  redis.call('HDEL', run_key(run.runId, 'batched'), id)
  local record = get_json(BATCH_REQUESTS, id)
  if record then
    record.calls[job_name(run.runId, seq)] = nil
    if next(record.calls) then
      set_json(BATCH_REQUESTS, id, record)
    else
      delete_batch_request(id, record)
    end
  end
end

-- Takes a call that has just been parked for a request, whose result may have come since.
local function await_batch(run, job, id)
  local record = get_json(BATCH_REQUESTS, id)
  if record and record.batch then
    job.awaits = id
    save_job(run, job)
  else
    wake(run, job)
  end
end

-- Takes a call that is ending. What the vendor may charge for stays, if a resume can use it.
local function leave_batches(run, job, result)
  for id in pairs(job.batchRequests) do
    local record = get_json(BATCH_REQUESTS, id)
    local batch = record and record.batch and get_batch(record.batch)
    if batch and (batch.state == 'sent' or batch.holder) then
      save_batch(batch, now) -- so that it is cancelled at once, if its run has stopped
    elseif batch or not can_continue(result) then
      drop_batch_request(run, job.seq, id)
    end
  end
  job.isRequesting = nil -- Whichever run reads the result is charged for it.
end

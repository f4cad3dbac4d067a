-- Looks up a request that a call's journal names. Replies with its result, with 1 if that is still
-- to come, or with nothing if the request must be made again.

-- A resumed run takes the batch over, since the earlier run's workers may have been its own.
local function adopt(run, job, id, record)
  record.calls[job_name(run.runId, job.seq)] = true
  set_json(BATCH_REQUESTS, id, record)
  redis.call('HSET', run_key(run.runId, 'batched'), id, job.seq)
  job.batchRequests = job.batchRequests or {}
  job.batchRequests[id] = true
  save_job(run, job)
  local batch = record.batch and get_batch(record.batch)
  if batch and batch.runId ~= run.runId then
    redis.call('ZREM', due_batches_key(batch.queue), batch.id)
    batch.runId, batch.queue = run.runId, job.queue
    save_batch(batch, now)
  end
end

return each_held_job(function(request, run, job)
  local record = get_json(BATCH_REQUESTS, request.id)
  if not record then
    return
  elseif not record.calls[job_name(run.runId, job.seq)] then
    if record.isFailure and not request.wasRead then
      return -- Its cause, such as a wrong key, may be what the resume has put right.
    end
    adopt(run, job, request.id, record)
  end
  return record.batch and 1 or redis.call('HGET', BATCH_TEXTS, request.id)
end)

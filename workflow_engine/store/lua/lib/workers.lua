-- Workers joining and leaving.

local function count_slots(offer, sign)
  for queue, slots in pairs(offer.slots) do
    if redis.call('HINCRBY', SLOTS, queue, sign * slots) <= 0 then
      redis.call('HDEL', SLOTS, queue)
    end
  end
end

local function remove_worker(worker_id, reason, is_loss)
  for token, name in hash_items(worker_key(worker_id)) do
    local run_id, seq = split_job_name(name)
    local run, job = held_job({ runId = run_id, seq = seq, token = token })
    if job then
      requeue(run, job, reason, is_loss)
    end
  end
  local offer = get_json(OFFERS, worker_id)
  if offer then
    count_slots(offer, -1)
  end
  if is_loss then
    redis.call('ZUNIONSTORE', NOTICES, 2, NOTICES, endings_key(worker_id), 'AGGREGATE', 'MAX')
  end
  redis.call('DEL', worker_key(worker_id), endings_key(worker_id))
  redis.call('HDEL', WORKERS, worker_id)
  redis.call('HDEL', OFFERS, worker_id)
end

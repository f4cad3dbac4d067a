-- Workers joining and leaving.

local function count_slots(info, sign)
  for queue, slots in pairs(info.slots) do
    if redis.call('HINCRBY', SLOTS, queue, sign * slots) <= 0 then
      redis.call('HDEL', SLOTS, queue)
    end
  end
end

-- `job.unfit` says how unfit for the job each worker has found itself: 1 if it failed at a like
-- job, and 2 if it cannot do this one. Returns whether a live worker is fitter than this one.
local function has_fitter_worker(job, worker_id)
  local own = job.unfit and job.unfit[worker_id]
  if not own then
    return false
  end
  for other_id, info in hash_items(WORKER_INFO) do
    if (job.unfit[other_id] or 0) < own and cjson.decode(info).slots[job.queue] then
      return true
    end
  end
end

local function note_unfitness(job, worker_id, unfitness)
  job.unfit = job.unfit or {}
  job.unfit[worker_id] = math.max(job.unfit[worker_id] or 0, unfitness)
end

local function remove_worker(worker_id, reason, is_loss)
  for token, name in hash_items(worker_key(worker_id)) do
    local run_id, seq = split_job_name(name)
    local run, job = held_job({ runId = run_id, seq = seq, token = token })
    if job then
      requeue(run, job, reason, is_loss)
    end
  end
  local info = get_json(WORKER_INFO, worker_id)
  if info then
    count_slots(info, -1)
  end
  if is_loss then
    redis.call('ZUNIONSTORE', TASK_EVENTS, 2, TASK_EVENTS, endings_key(worker_id), 'AGGREGATE', 'MAX')
  end
  redis.call('DEL', worker_key(worker_id), endings_key(worker_id))
  redis.call('HDEL', WORKERS, worker_id)
  redis.call('HDEL', WORKER_INFO, worker_id)
  redis.call('HDEL', PROBLEMS, worker_id)
end

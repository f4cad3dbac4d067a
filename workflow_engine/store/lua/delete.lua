-- Deletes a settled run, unless a later run still needs its results, or a parent lists it.

-- A resumed run reads the one before it while it is going. If it stopped before its reuse ended,
-- it also passes on the results that it had not used, to whichever run resumes it.
local function is_needed(run)
  for successor_id in pairs(run.resumedBy or {}) do
    local successor = get_json(run_key(successor_id, 'run'), 'record')
    if successor and not successor.endedAt then
      return true
    elseif successor and not successor.reuseEnded then
      if successor.status ~= 'completed' or is_needed(successor) then
        return true
      end
    end
  end
end

return each_request(function(request)
  local run = get_json(run_key(request.runId, 'run'), 'record')
  if not run or not run.endedAt or is_needed(run) or is_held(run) then
    return
  end
  for _, seq in ipairs(redis.call('SMEMBERS', run_key(run.runId, 'journals'))) do
    redis.call('UNLINK', journal_key(run.runId, seq))
    redis.call('ZREM', ARCHIVE_CHORES, job_name(run.runId, seq))
  end
  if redis.call('HEXISTS', run_key(run.runId, 'run'), 'hasObjects') == 1 then
    redis.call('ZADD', ARCHIVE_CHORES, now, run.runId)
  end
  for _, key in ipairs(redis.call('HKEYS', run_key(run.runId, 'cached'))) do
    redis.call('HDEL', ANSWER_CACHE, key)
  end
  for id, seq in hash_items(run_key(run.runId, 'batched')) do
    drop_batch_request(run, seq, id)
  end
  for _, part in ipairs(RUN_PARTS) do
    redis.call('UNLINK', run_key(run.runId, part))
  end
  redis.call('ZREM', RUNS, run.runId)
  if run.key then
    redis.call('HDEL', START_KEYS, run.key)
  end
  return 1
end)

-- Strikes off a chore of the archive that is done, or makes one that failed due again.
-- A journal gives way to a pointer only if the object has all of its entries.

local function point_to_object(chore, name, url)
  local journal = journal_key(chore.runId, chore.seq)
  if redis.call('EXISTS', run_key(chore.runId, 'run')) == 0 then
    redis.call('ZADD', ARCHIVE_CHORES, now, chore.runId) -- it was deleted during the write
  elseif redis.call('ZSCORE', ARCHIVE_CHORES, name) and redis.call('LLEN', journal) == chore.length then
    redis.call('HSET', run_key(chore.runId, 'transcripts'), chore.seq, url)
    redis.call('UNLINK', journal)
    redis.call('SREM', run_key(chore.runId, 'journals'), chore.seq)
    redis.call('ZREM', ARCHIVE_CHORES, name)
  end
end

return each_request(function(request)
  local chore = request.chore
  local name = chore.seq and job_name(chore.runId, chore.seq) or chore.runId
  if request.problem then
    redis.call('ZADD', ARCHIVE_CHORES, 'XX', now, name)
    redis.call('HSET', FLEET, 'archiveProblem', request.problem)
    return
  end
  redis.call('HDEL', FLEET, 'archiveProblem')
  if chore.seq then
    point_to_object(chore, name, request.url)
  elseif tonumber(redis.call('ZSCORE', ARCHIVE_CHORES, name)) == chore.lease then
    redis.call('ZREM', ARCHIVE_CHORES, name)
  end
end)

-- A call's journal: its turns, with their edits, as entries that only Python reads.

local MIN_ARCHIVED_BYTES = 1024

-- Appends a piece unless it is there already. Returns false if the journal has lost its tail.
local function extend_journal(run, job, piece)
  if not piece then
    return true
  end
  local key = journal_key(run.runId, job.seq)
  local length = redis.call('LLEN', key)
  if length < piece.index then
    return false
  end
  for i = length - piece.index + 1, #piece.entries do
    redis.call('RPUSH', key, piece.entries[i])
    job.journalBytes = (job.journalBytes or 0) + #piece.entries[i]
  end
  redis.call('SADD', run_key(run.runId, 'journals'), job.seq)
  job.turns, job.head = piece.turns, piece.head
  return true
end

-- Whether a resume may go on from the journal of a call that ended so (CallEnded.can_continue).
local function can_continue(result)
  return result.outcome == 'cancelled' or result.errorCode or result.kind == 'timeout'
end

-- A journal that a resume may go on from stays for `inherit_journal`.
local function archive_later(run, job, result)
  if job.continued or (job.journalBytes or 0) >= MIN_ARCHIVED_BYTES then
    if not (can_continue(result) and (job.turns or 0) > 0) then
      redis.call('ZADD', ARCHIVE_CHORES, now, job_name(run.runId, job.seq))
    end
  end
end

-- Lets a resumed run's call go on from an unfinished call of an earlier run.
local function inherit_journal(run, job, origin)
  if redis.call('COPY', journal_key(origin.runId, origin.seq), journal_key(run.runId, job.seq)) == 1 then
    redis.call('SADD', run_key(run.runId, 'journals'), job.seq)
    job.turns, job.head, job.continued = origin.turns, origin.head, true
  end
end

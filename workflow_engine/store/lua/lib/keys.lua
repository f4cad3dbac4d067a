-- Every key and channel of stored format 2.

local SCRIPT_JOB = 0

local FORMAT = 'wfe:format' -- string: the stored format's version
local RUNS = 'wfe:runs' -- sorted set: run id by start time
local ACTIVE = 'wfe:active' -- hash: id of an unsettled run -> its pool
local START_KEYS = 'wfe:keys' -- hash: idempotency key -> run id
local FLEET = 'wfe:fleet' -- hash: ticket, sweeps, archiveProblem, total:<counter>, and calls:<queue>, the count of its open calls
local TASK_EVENTS = 'wfe:notices' -- sorted set: JSON of a task event for Flower, by when it is due
local RATE_LIMITS = 'wfe:rate-limits' -- hash: limit with parked calls -> JSON of its limits
local WORKERS = 'wfe:workers' -- hash: worker id -> JSON of its signs of life
local WORKER_INFO = 'wfe:offers' -- hash: worker id -> JSON of its slots, providers and models
local LAST_WORKERS = 'wfe:last-offers' -- hash: queue -> the info of its newest worker
local PROBLEMS = 'wfe:problems' -- hash: worker id -> why it passes calls on
local SLOTS = 'wfe:slots' -- hash: queue -> the slots of its live workers
local QUEUES = 'wfe:queues' -- hash: queue with unclaimed jobs -> JSON of its last sweep
local WAKES = 'wfe:wakes' -- sorted set: name of a parked job, by when it is queued again
local POSTS = 'wfe:posts' -- sorted set: JSON of a post to a run's webhook, by when it is due
-- Sorted set, by when it is due: name of a call whose journal is to be archived, or id of a deleted
-- run whose objects are to be deleted.
local ARCHIVE_CHORES = 'wfe:archive-chores'
local ANSWER_CACHE = 'wfe:cache' -- hash: key of a cached answer -> id of the run that holds it
local BATCHES = 'wfe:batches' -- hash: id -> JSON of a VendorBatch
local BATCH_REQUESTS = 'wfe:batch-requests' -- hash: id -> JSON of a BatchRequest
local BATCH_TEXTS = 'wfe:batch-texts' -- hash: a request's id -> its body and later its result, compressed
local SCHEDULES = 'wfe:schedules' -- sorted set: schedule name by when a worker should next look

-- Hash: token -> job name. Also the channel that revokes the worker's claims, whose
-- subscription is the worker's sign of presence.
local function worker_key(worker_id)
  return 'wfe:worker:' .. worker_id
end

-- Sorted set: name of a job that was sent and is not claimed -> its message's ticket.
-- The queue itself is Celery's list, `wfe.<role>.<pool>`.
local function sent_key(queue)
  return 'wfe:sent:' .. queue
end

-- List: JSON of the span of each traced run or call that has ended, by the queue of the run's script.
local function spans_key(queue)
  return 'wfe:spans:' .. queue
end

-- Sorted set: the events of the worker's last endings, by time, in case it dies unheard.
local function endings_key(worker_id)
  return worker_key(worker_id) .. ':endings'
end

-- 'holders' is the set of names of the jobs that the limit has let in, and 'parked' the sorted set
-- of those that wait. 'entry', 'request' and 'pause' are times before which no call may be let
-- in, no request be sent, or neither; they expire.
local function limit_key(limit_id, part)
  return 'wfe:rate-limit:' .. limit_id .. ':' .. part
end

-- Sorted set: a token for each of the last minute's pushes to a remote, by time. It expires.
local function pushes_key(remote)
  return 'wfe:pushes:' .. remote
end

-- Sorted set: the ids of a batch's requests that have no result, in order.
local function batch_key(batch_id)
  return 'wfe:batch:' .. batch_id
end

-- Sorted set: the ids of the batches that this queue's workers see to, by when a step is due.
local function due_batches_key(queue)
  return 'wfe:batches:' .. queue
end

-- Hash: record (JSON that changes, with the recent fires), and program and terms as for a run.
local function schedule_key(name)
  return 'wfe:schedule:' .. name
end

local RUN_PARTS = {
  'run', -- hash: record (a Run), meta, program (its ScriptBundle), terms (its RunConfig),
  -- firstTerms (if its limits were changed), value, hasObjects (in the archive)
  'ledger', -- stream of JSON entries with ids 0-1, 0-2, ...; also their channel
  'calls', -- hash: seq -> JSON of the call
  'digests', -- hash: seq -> the digest by which replay and resume know the call
  'transcripts', -- hash: seq -> the URL of the archive that has its journal, or in format 1 its steps
  'journals', -- set: the seqs that have a journal in Redis
  'bundles', -- hash: the commits that only workers have, as git bundles
  'timers', -- set: the timers that have fired, until the run ends
  'jobs', -- hash: seq -> JSON of a job that has not ended
  'landing', -- list: seqs in line to move the run's git head
  'reserving', -- sorted set: seqs parked for room in the run's budget, by minus their turns
  'paused', -- set: seqs parked until the run is unpaused
  'prefixes', -- hash: digest of a shared prefix -> JSON of a Prefix, until the run ends
  'following', -- sorted set: seqs parked until a prefix is cached, by the seq of its leader
  'cached', -- hash: key -> an answer that `--cache` keeps, compressed
  'batched', -- hash: id of a request in a vendor's batch -> the seq of its call
  'batching', -- hash: what a batch's requests share -> the id of the latest such batch
  'questions', -- sorted set: the seqs of open questions
  'answers', -- hash: seq -> the token of the answer that counted
  'stopping', -- set: tokens of cancelled attempts that have not yet stopped; expires
}

-- Two more parts are only channels: 'end', for those who want nothing but the result,
-- and 'turn:<seq>', for a call that waits in a line. 'ledger-copy' exists only within park.lua.
local function run_key(run_id, part)
  return 'wfe:{' .. run_id .. '}:' .. part
end

-- List: the seqs that wait for one of the run's slots in this queue, oldest first.
local function waiting_key(run_id, queue)
  return run_key(run_id, 'waiting:' .. queue)
end

-- List: the entries of a call's journal, each compressed.
local function journal_key(run_id, seq)
  return run_key(run_id, 'journal:' .. seq)
end

local function job_name(run_id, seq)
  return run_id .. '-' .. seq
end

local function split_job_name(name)
  local run_id, seq = string.match(name, '^(%x+)-(%d+)$')
  return run_id, tonumber(seq)
end

-- A question is a call that no worker claims. It is in no queue, and ends with a person's answer.

local function open_question(run, job, timeout_ms)
  job.state, job.attempts = 'asking', 1
  save_job(run, job)
  run.open, run.asking = run.open + 1, (run.asking or 0) + 1
  redis.call('ZADD', run_key(run.runId, 'questions'), job.seq, job.seq)
  if timeout_ms then
    redis.call('ZADD', WAKES, now + timeout_ms, job_name(run.runId, job.seq))
  end
end

local function close_question(run, job)
  run.open, run.asking = run.open - 1, run.asking - 1
  redis.call('ZREM', run_key(run.runId, 'questions'), job.seq)
  redis.call('ZREM', WAKES, job_name(run.runId, job.seq))
end

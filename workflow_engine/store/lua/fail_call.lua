-- Fails one call from outside, as when its Celery task is revoked. Its script gets null.

return each_request(function(request)
  local run = edit_run(request.runId)
  local job = run and request.seq ~= SCRIPT_JOB and get_job(run, request.seq)
  if not job then
    return
  end
  if job.state == 'waiting' then
    redis.call('LREM', waiting_key(run.runId, job.queue), 1, job.seq)
  end
  if job.attempts == 0 then -- the script needs an end, and an end needs a start
    job.attempts, job.worker = 1, request.worker
    call_entry(run, job, 'workflow/agent-start', {})
  end
  abort_call(run, job, { outcome = 'failed', error = request.cause })
  move_on(run)
end)

-- Ends a question with its answer. Replies with whether this answer is the one that counts.

return each_request(function(request)
  local run = edit_run(request.runId)
  local job = run and get_job(run, request.seq)
  local answers = run_key(request.runId, 'answers')
  if job and job.state == 'asking' then
    redis.call('HSET', answers, job.seq, request.token)
    end_call(run, job, { outcome = 'completed', value = request.value })
    move_on(run)
  end
  return redis.call('HGET', answers, request.seq) == request.token
end)

-- Sends a job's message again, for a worker that got it and may not serve its run.

return each_request(function(request)
  local run = edit_run(request.runId)
  local job = run and get_job(run, request.seq)
  if job and job.state == 'queued' then
    send(run, job)
  end
end)

-- Gives a claim up without a result. If the job is still open, it is queued again.

return each_request(function(request)
  local was_stopping = redis.call('SREM', run_key(request.runId, 'stopping'), request.token) == 1
  local run, job = held_job(request)
  if request.folder and (job or was_stopping) and edit_run(request.runId) then
    note_folder(edit_run(request.runId), request.folder)
  end
  if job and job.state == 'running' then
    hand_back(run, job, request.reason, request.isLoss)
  end
end)

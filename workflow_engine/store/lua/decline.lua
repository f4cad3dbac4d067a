-- Queues a job again that its worker has found it cannot do, if another worker may be able to.
-- Replies with nothing if none may, and then the worker ends the job with its error.

local CANNOT_DO_IT = 2

return each_request(function(request)
  local run, job = held_job(request)
  if not job or job.state ~= 'running' then
    return 1
  end
  record_usage(run, job, request.usage)
  note_unfitness(job, request.workerId, CANNOT_DO_IT)
  if has_fitter_worker(job, request.workerId) then
    hand_back(run, job, request.reason, false)
    return 1
  end
  save_job(run, job)
end)

-- Records what an attempt has spent and said so far, so that both outlive the attempt.
-- Replies with whether it should give up its worker, since its run is paused or has new limits.

return each_held_job(function(request, run, job)
  if not extend_journal(run, job, request.journal) then
    return 'rewound'
  end
  record_usage(run, job, request.usage)
  if request.cost then
    end_request(run, job, request.cost == 'known')
  end
  save_job(run, job)
  return run.isPaused or job.revision ~= run.revision
end)

-- Records what an attempt has spent so far, so that it counts even if the attempt is lost.

return each_request(function(request)
  local run, job = held_job(request)
  if job then
    record_usage(run, job, request.usage)
    if request.cost then
      end_reservation(run, job, request.cost == 'known')
    end
    save_job(run, job)
  end
end)

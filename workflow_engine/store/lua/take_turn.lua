-- Lines a call up to land its edit. Replies with the run's head once it is the call's turn,
-- which lasts until the attempt ends. A folder workspace's head is empty.

return each_held_job(function(_, run, job)
  return is_first_in(run, job, 'landing') and (run.head or '')
end)

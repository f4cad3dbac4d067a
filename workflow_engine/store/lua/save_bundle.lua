-- Keeps a commit's git bundle until the run is deleted. With `ref`, it also notes that the commit
-- is to be pushed under that name. The run's hash `bundles` has the fields <commit>, a bundle, and
-- refs/..., a commit.

return each_request(function(request)
  if redis.call('EXISTS', run_key(request.runId, 'run')) == 0 then
    return
  end
  local key = run_key(request.runId, 'bundles')
  redis.call('HSETNX', key, request.commit, request.bundle)
  if request.ref then
    redis.call('HSET', key, request.ref, request.commit)
  end
end)

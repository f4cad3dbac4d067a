-- Replies with a commit's git bundle, from the run or from one that it resumes; or with nothing.

return each_request(function(request)
  local run_id = request.runId
  while run_id do
    local bundle = redis.call('HGET', run_key(run_id, 'bundles'), request.commit)
    if bundle then
      return bundle
    end
    local run = get_json(run_key(run_id, 'run'), 'record')
    run_id = run and run.resumedFrom
  end
end)

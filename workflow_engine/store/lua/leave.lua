-- A worker's farewell. Whatever it still holds is queued again, at no cost in attempts.

return each_request(function(request)
  remove_worker(request.workerId, 'its worker shut down', false)
end)

-- Removes and replies with the oldest spans of a queue's runs. If the reply is lost, so are they:
-- unlike a post, a span is better lost than sent twice.

return each_request(function(request)
  return redis.call('LPOP', spans_key(request.queue), request.count) or {}
end)

-- Replies with a page of a call's journal.

local PAGE = 64

return each_request(function(request)
  return redis.call('LRANGE', journal_key(request.runId, request.seq), request.first, request.first + PAGE - 1)
end)

-- Replies with a page of the requests of a batch that have no result, in order: each one's id,
-- and with `withBodies` its text.

local MAX_REQUESTS = 1000
local MAX_BYTES = 4 * 1024 * 1024

return each_request(function(request)
  local page, bytes = {}, 0
  local ids = redis.call('ZRANGE', batch_key(request.batchId), request.first, request.first + MAX_REQUESTS - 1)
  for _, id in ipairs(ids) do
    local body = request.withBodies and redis.call('HGET', BATCH_TEXTS, id) or ''
    page[#page + 1], bytes = { id, body }, bytes + #body
    if bytes > MAX_BYTES then
      break
    end
  end
  return page
end)

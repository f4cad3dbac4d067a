-- Replies with the webhook posts that are due. They are due again if their worker says no more.

local LEASE = 30000
local MAX_POSTS = 20

return each_request(function()
  local posts = redis.call('ZRANGEBYSCORE', POSTS, 0, now, 'LIMIT', 0, MAX_POSTS)
  for _, post in ipairs(posts) do
    redis.call('ZADD', POSTS, now + LEASE, post)
  end
  return posts
end)

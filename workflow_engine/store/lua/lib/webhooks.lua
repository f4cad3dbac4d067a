-- A post is queued by the transition that causes it, so that no death can lose it.

local function queue_post(run, event)
  for _, wanted in ipairs(run.webhook and run.webhookOn or {}) do
    if wanted == event then
      local post = { runId = run.runId, webhook = run.webhook, event = event, position = run.length }
      redis.call('ZADD', POSTS, now, cjson.encode(post))
    end
  end
end

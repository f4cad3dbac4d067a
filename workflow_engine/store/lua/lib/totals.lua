-- The fleet's counters, for /metrics. They only rise, and a batch writes each of them once.

local totals = {}

local function save_totals()
  for name, amount in pairs(totals) do
    redis.call('HINCRBYFLOAT', FLEET, 'total:' .. name, amount)
  end
end

local function add_totals(amounts)
  for name, amount in pairs(amounts) do
    if amount > 0 then
      totals[name] = (totals[name] or 0) + amount
      when_done[totals] = save_totals
    end
  end
end

-- One counter: a sorted set of records by count, and one by the millisecond at which that count ends.
local counts, expiries, operation = KEYS[1], KEYS[2], ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function remove(...)
  redis.call('ZREM', counts, ...)
  redis.call('ZREM', expiries, ...)
end
local function sweep(limit)
  local expired = redis.call('ZRANGE', expiries, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
  if #expired > 0 then remove(unpack(expired)) end
  return #expired == limit and 1 or 0
end

if operation == 'add' then
  local record, amount, life = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
  local expires = tonumber(redis.call('ZSCORE', expiries, record))
  local has_expired = expires and expires <= now
  local count = amount + (not has_expired and tonumber(redis.call('ZSCORE', counts, record)) or 0)
  if count >= 2 ^ 53 then return -1 end
  -- The first write, so that a full server refuses the whole script.
  redis.call('ZADD', counts, count, record)
  if has_expired or (life > 0 and not expires) then
    if life > 0 then redis.call('ZADD', expiries, now + life, record) else redis.call('ZREM', expiries, record) end
    -- Each new count clears away more than it adds.
    sweep(4)
  end
  return count
elseif operation == 'counts' then
  local found = redis.call('ZMSCORE', counts, unpack(ARGV, 2))
  for index, expires in ipairs(redis.call('ZMSCORE', expiries, unpack(ARGV, 2))) do
    if expires and tonumber(expires) <= now then found[index] = false end
  end
  return found
elseif operation == 'reset' then
  remove(ARGV[2])
  return 0
end
return sweep(1000)

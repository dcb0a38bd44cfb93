-- Each key is a hash: `count` with its `stamp`, or a `loader`; and an `@id` for each committing writer.
local key, operation = KEYS[1], ARGV[1]

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
-- Drops the count if a writer has died. Returns whether one is alive, and whether one is overdue.
local function survey()
  local fields, is_busy, is_overdue = redis.call('HGETALL', key), false, false
  for at = 1, #fields, 2 do
    if fields[at]:sub(1, 1) == '@' then
      local due, expires = struct.unpack('>dd', fields[at + 1])
      local time = now()
      if expires <= time then redis.call('HDEL', key, fields[at], 'count', 'stamp') else is_busy = true end
      is_overdue = is_overdue or due <= time
    end
  end
  return is_busy, is_overdue
end
local function replace(life, ...)
  redis.call('DEL', key)
  redis.call('HSET', key, ...)
  redis.call('PEXPIRE', key, life)
end

if operation == 'read' then
  local _, is_overdue = survey()
  if is_overdue then return { false, false } end
  return redis.call('HMGET', key, 'count', 'stamp')
elseif operation == 'claim' then
  if survey() then return 0 end
  replace(ARGV[3], 'loader', ARGV[2])
elseif operation == 'fill' then
  if redis.call('HGET', key, 'loader') == ARGV[2] then replace(ARGV[3], 'count', ARGV[4], 'stamp', ARGV[5]) end
elseif operation == 'restamp' then
  if redis.call('HGET', key, 'stamp') == ARGV[2] then redis.call('HSET', key, 'stamp', ARGV[3]) end
elseif operation == 'announce' then
  local times = struct.pack('>dd', now() + ARGV[4], now() + ARGV[3])
  for _, shifted in ipairs(KEYS) do
    redis.call('HSET', shifted, '@' .. ARGV[2], times)
    redis.call('HDEL', shifted, 'loader')
    redis.call('PEXPIRE', shifted, ARGV[3], 'NX')
  end
else
  for index, shifted in ipairs(KEYS) do
    local owner, by = ARGV[1 + 2 * index], ARGV[2 + 2 * index]
    local stamp = redis.call('HDEL', shifted, '@' .. ARGV[2]) == 1 and redis.call('HGET', shifted, 'stamp')
    if not stamp or stamp:sub(1, 8) ~= owner or redis.call('HINCRBY', shifted, 'count', by) < 0 then
      redis.call('HDEL', shifted, 'count', 'stamp', 'loader')
    end
  end
end
return 1

#!lua flags=allow-oom
-- Applies one `Change`. docs/architecture.md describes the two keys.
local log, book = KEYS[1], KEYS[2]
local process, this_server, known_epoch, fresh_epoch, known_head, new_epoch, sweep,
  my_window, calm_window, max_window, intent_ttl, max_tags = struct.unpack('>c8c8c8c8dddddddd', ARGV[1])
local announce, open, bump = ARGV[2], ARGV[3], ARGV[4]
local INTENTS, PERIOD, ROUND, MAX_ANNOUNCED, MANY = 2 ^ 52, 1000, 600000, 20000, '********'
local STATE = '>c8c8dddddc8dc8dddd'

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- `round` is odd once it is saturated. `reader` and `window` cover this period, `last_` the one before.
local epoch, server, floor, round, round_at, period_at, window, reader, last_window, last_reader, head, old_header
-- When the ledger was last found on another server than the one that wrote it.
local moved_at = 0
-- `calm` is 1 from a period after the last wait. The writer that ends it does so at `stirred_at`.
local calm, waited_at, stirred_at = 1, 0, 0
local function header() return 'h' .. struct.pack('>c8ddd', epoch, floor, round, calm) end

local stored = redis.pcall('HGET', book, 'state')
if type(stored) == 'string' and #stored == struct.size(STATE) then
  epoch, server, floor, round, round_at, period_at, window, reader, last_window, last_reader, moved_at,
    calm, waited_at, stirred_at = struct.unpack(STATE, stored)
  if server ~= this_server then moved_at = now end
  old_header = header()
  head = tonumber(redis.pcall('ZSCORE', log, old_header))
end
if not head or new_epoch == 1 or server ~= this_server or (epoch == known_epoch and head < known_head) then
  redis.call('UNLINK', log, book)
  epoch, server, floor, round, round_at, period_at = fresh_epoch, this_server, 0, 2, now, now
  window, reader, last_window, last_reader, head, old_header, stored = 0, MANY, 0, MANY, 0.5, nil, nil
end
local old_head = head

local added = {}
local function add(score, member)
  added[#added + 1] = score
  added[#added + 1] = member
  if #added >= 2000 then
    redis.call('ZADD', log, unpack(added))
    added = {}
  end
end
local function bump_all(tags, from)
  for at = from, #tags, 16 do
    head = head + 1
    add(head - 0.5, 'b' .. tags:sub(at, at + 15))
  end
end
local function announced(scope)
  local columns = redis.call('HGET', book, scope)
  if not columns then return 0, 0 end
  return struct.unpack('>i4i4', columns)
end
local function any_announced(tags, from)
  for at = from, #tags, 16 do
    local scope, high, low = struct.unpack('>c8i4i4', tags, at)
    local held_high, held_low = announced(scope)
    if bit.band(high, held_high) ~= 0 or bit.band(low, held_low) ~= 0 then return true end
  end
end
local function wait_for(tags, from)
  -- Readers may still be in windows that the last round or epoch knew of.
  if math.abs(now - round_at) * 1000 < 2 * max_window then return max_window end
  local longest = math.max(reader ~= process and window or 0, last_reader ~= process and last_window or 0)
  if longest == 0 or (round % 2 == 0 and not any_announced(tags, from)) then return 0 end
  if calm == 1 then calm, stirred_at = 0, now end
  waited_at = now
  return math.abs(now - stirred_at) * 1000 < 2 * calm_window and math.max(longest, calm_window) or longest
end

if math.abs(now - period_at) >= PERIOD then
  period_at, last_window, last_reader, window, reader = now, window, reader, 0, MANY
end
if sweep == 1 then
  if math.abs(now - waited_at) >= PERIOD then calm = 1 end
  for _, intent in ipairs(redis.call('ZRANGE', log, INTENTS, INTENTS + now, 'BYSCORE')) do
    redis.call('ZREM', log, intent)
    head = head + 1
    bump_all(intent, 10)
  end
  local extra = math.min(redis.call('ZCARD', log) - max_tags, 20000)
  local last = extra > 0 and tonumber(redis.call('ZRANGE', log, extra - 1, extra - 1, 'WITHSCORES')[2])
  if last and last < old_head then
    redis.call('ZREMRANGEBYRANK', log, 0, extra - 1)
    floor = last
  end
  if round % 2 == 1 and math.abs(now - round_at) >= ROUND then
    redis.call('UNLINK', book)
    round, round_at = round + 1, now
  end
end
if my_window > 0 then
  reader = (window == 0 or reader == process) and process or MANY
  window = math.max(window, my_window)
end
if #announce > 0 and round % 2 == 0 then
  for at = 1, #announce, 16 do
    local scope, high, low = struct.unpack('>c8i4i4', announce, at)
    local held_high, held_low = announced(scope)
    high, low = bit.bor(high, held_high), bit.bor(low, held_low)
    if high ~= held_high or low ~= held_low then redis.call('HSET', book, scope, struct.pack('>i4i4', high, low)) end
  end
  if redis.call('HLEN', book) > MAX_ANNOUNCED then round = round + 1 end
end

local wait, waited = 0, false
if #open > 0 then
  head = head + 1
  add(INTENTS + now + intent_ttl, open)
  wait = wait_for(open, 10)
end
for index = 5, #ARGV do
  head = head + 1
  waited = redis.call('ZREM', log, ARGV[index]) == 1 and ARGV[index]:sub(10) == bump
end
bump_all(bump, 1)
if #bump > 0 and not waited then wait = wait_for(bump, 1) end

local new_header = header()
if new_header ~= old_header then
  head = head + 1
  if old_header then redis.call('ZREM', log, old_header) end
end
if head ~= old_head then add(head, new_header) end
if #added > 0 then redis.call('ZADD', log, unpack(added)) end
local state = struct.pack(STATE, epoch, server, floor, round, round_at, period_at, window, reader, last_window,
  last_reader, moved_at, calm, waited_at, stirred_at)
if state ~= stored then redis.call('HSET', book, 'state', state) end
return { wait, now, math.floor(round / 2), math.abs(now - moved_at) }

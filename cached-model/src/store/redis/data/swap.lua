local slot, old, new, life = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
if (redis.call('GET', slot) or '') ~= old then return 0 end
if new == '' then
  redis.call('DEL', slot)
elseif life == '0' then
  redis.call('SET', slot, new)
else
  redis.call('SET', slot, new, 'PX', life)
end
return 1

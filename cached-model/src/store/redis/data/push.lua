local list, item, last, life = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
redis.call('LPUSH', list, item)
redis.call('LTRIM', list, 0, last)
if life == '0' then redis.call('PERSIST', list) else redis.call('PEXPIRE', list, life) end
return 0

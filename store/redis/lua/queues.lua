-- ARGV[2] is the set of the queues' names, and ARGV[3] the start of each one's key.
-- Returns the name, length and earliest due time of those that are not empty.
local queues = {}
for _, name in ipairs(call('SMEMBERS', ARGV[2])) do
  local key = ARGV[3] .. name
  local due = call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]
  if due then
    queues[#queues + 1] = {name, call('ZCARD', key), tonumber(due)}
  else
    redis.pcall('SREM', ARGV[2], name) -- tidying can wait if Redis is read-only
  end
end
return reply(queues)

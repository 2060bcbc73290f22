-- Runs the reading commands in ARGV[2], as of one instant.
local replies = {}
for i, command in ipairs(cmsgpack.unpack(ARGV[2])) do
  replies[i] = call(unpack(command))
end
return reply(replies)

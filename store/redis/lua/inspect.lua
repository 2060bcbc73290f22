-- Returns the namespace's identity and what INFO says, unless an ACL forbids it.
-- From a script, INFO reaches the one server of a cluster that holds our keys.
if not identity then
  beginWriting()
end
local info = ''
for _, section in ipairs({'server', 'memory', 'persistence'}) do
  local text = redis.pcall('INFO', section)
  if type(text) == 'string' then
    info = info .. text
  end
end
return reply({identity, info})

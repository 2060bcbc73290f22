-- ARGV[2] is the reader's cursor. Returns the feed's end, the reader's next
-- cursor (false if it is lost) and the changes of each entry in between.
local PAGE_BYTES = 128 * 1024
local cursor = ARGV[2]

if not identity then
  beginWriting()
end
if cursor == feedEnd then
  return reply({feedEnd, cursor})
end

local offset = offsetOf(cursor)
local page = {feedEnd, false}
if offset and offset < offsetOf(feedEnd) then
  for i, entry in ipairs(call('XRANGE', FEED, integer(offset + 1), integer(offset + PAGE_BYTES))) do
    local _, after, _, following, _, changes = unpack(entry[2])
    if after ~= cursor then
      break
    end
    cursor = following
    page[2], page[i + 2] = cursor, changes
  end
end
return reply(page)

-- Keeps a number of objects of 100 bytes on average, and goes round a loop until the file "stop"
-- exists. Then prints the longest time in seconds between two turns of that loop.
local now = require "socket".gettime
local count, padding = math.tointeger(arg[1]), ("x"):rep(70)

shards = {}
for shard = 1, count // 2000 do
  local rows = {}
  for i = 1, 1000 do rows[i] = { id = i, name = padding .. shard .. ":" .. i } end
  shards[shard] = rows
end
collectgarbage()
collectgarbage "stop"
print(collectgarbage "count" * 1024, "ready")
io.flush()

local longest, last = 0, now()
repeat
  for _ = 1, 1000000 do
    local time = now()
    longest, last = math.max(longest, time - last), time
  end
until io.open "stop"
print(longest)

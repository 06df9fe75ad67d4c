-- A token passes through 20,000 linked processes, and one kill ends them all.
local check, process = require "check", require "process"

local pids, next = {}, 1
for i = 1, 20000 do
  next = process.spawn(function(next)
    if next ~= 1 then process.link(next) end
    while true do process.send(next, process.receive() + 1) end
  end, next)
  pids[i] = next
end
process.send(next, 0)
check.equal(process.receive(), #pids)
process.kill(pids[#pids // 2], "over")
for _, pid in ipairs(pids) do check.values(process.join(pid))(false, "over") end

-- A join returns after the process has closed what it had open, however it ended.
local check, process = require "check", require "process"

local pid = process.spawn(function() return process.receive() end)
check.values(process.join(pid, 0))(nil, "timeout")
check.values(process.join(pid, 0.002))(nil, "timeout")
local second = process.spawn(process.join, pid)
process.send(pid, "done")
check.values(process.join(pid))(true, "done", 1)
check.values(process.join(pid, 0))(true, "done", 1)
check.values(process.join(second))(true, true, "done", 1)
check.values(process.join(process.spawn(error)))(false, nil)

local endings = {
  function() end,
  function() error("failed") end,
  function() process.kill(process.self()) end,
  function() coroutine.wrap(process.kill)(process.self()) end,
}
for _, ending in ipairs(endings) do
  process.join(process.spawn(function()
    kept = setmetatable({}, { __gc = function() process.send(1, "finalized") end })
    local _ <close> = setmetatable({}, { __close = function() process.send(1, "closed") end })
    ending()
  end))
  check.equal(process.receive(0), "closed")
  check.equal(process.receive(0), "finalized")
end

-- Handlers that never end cannot outlast a kill.
pid = process.spawn(function()
  local _ <close> = setmetatable({}, { __close = function() while true do end end })
  process.kill(process.self())
end)
check.values(process.join(pid))(false, "killed")

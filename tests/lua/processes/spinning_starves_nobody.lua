-- Every kind of endless work is preempted, and can be killed.
local check, process = require "check", require "process"

local function forever() while true do end end
local function tail() return tail() end
local spinners = {
  forever,
  tail,
  function() repeat until false end,
  function() ::again:: goto again end,
  function() for _ = 1, math.huge do end end,
  function() for _ in rawequal, 1, 2 do end end,
  function() while true do pcall(forever) end end,
  function() coroutine.wrap(forever)() end,
  function() table.sort({ 1, 2 }, forever) end,
  function() while true do process.sleep(0) end end,
  function() while true do process.receive(0) end end,
  function()
    process.send(process.self(), 1)
    while true do process.send(process.self(), (process.receive())) end
  end,
  function()
    local function bounce()
      while true do process.send(select(2, process.receive()), 1) end
    end
    process.send(process.spawn_link(bounce), 1)
    bounce()
  end,
}

local pids = {}
for i, spinner in ipairs(spinners) do
  pids[i] = process.spawn(function()
    process.send(1, "started")
    spinner()
  end)
end
for _ in ipairs(pids) do check.equal(process.receive(), "started") end
for i = 1, 3 do
  process.sleep(0.001)
  check.values(process.join(process.spawn(math.abs, -i)))(true, i)
end
for _, pid in ipairs(pids) do check.equal(process.kill(pid, "enough"), true) end
for _, pid in ipairs(pids) do check.values(process.join(pid))(false, "enough") end

-- The main process is preempted too.
process.spawn(function() io.open("flag", "w"):close() end)
while not io.open("flag") do end

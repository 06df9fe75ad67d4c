-- Receiving works under coroutines, protected calls, metamethods, and natives that call back.
local check, process = require "check", require "process"

local function ask()
  process.send(1, "ready")
  return (process.receive())
end

local places = {
  function() return coroutine.wrap(function() return coroutine.wrap(ask)() end)() end,
  function() return select(3, pcall(pcall, ask)) end,
  function() return setmetatable({}, { __index = ask }).field end,
  function() for value in ask do return value end end,
  function()
    package.preload.asking = ask
    return (require "asking")
  end,
  function() return (("x"):gsub("x", ask)) end,
  function() return select(2, xpcall(error, ask)) end,
  function() return tostring(setmetatable({}, { __tostring = ask })) end,
  function()
    local answer
    table.sort({ 1, 2 }, function() answer = answer or ask() end)
    return answer
  end,
  function()
    local answer
    setmetatable({}, { __gc = function() answer = ask() end })
    collectgarbage()
    return answer
  end,
  function()
    local answer
    do local _ <close> = setmetatable({}, { __close = function() answer = ask() end }) end
    return answer
  end,
}

-- All wait at once, so there are more pinned processes than workers.
local pids = {}
for i, place in ipairs(places) do pids[i] = process.spawn(place) end
for _ in ipairs(places) do check.equal(process.receive(), "ready") end
for i, pid in ipairs(pids) do
  process.send(pid, "answer " .. i)
  check.values(process.join(pid))(true, "answer " .. i)
end

-- The main process can be pinned too, with a timeout.
check.equal(("x"):gsub("x", function() return select(2, process.receive(0.002)) end), "timeout")

-- A pinned process can be killed.
for _, place in ipairs(places) do
  local pid = process.spawn(place)
  process.receive()
  process.kill(pid)
  check.values(process.join(pid))(false, "killed")
end

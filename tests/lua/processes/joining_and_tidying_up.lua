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

-- A kill closes the coroutines that are under way, innermost first, with its reason as the error.
local function nest(depth, call)
  local _ <close> = setmetatable({}, {
    __close = function(_, reason)
      collectgarbage()
      process.sleep(0)
      process.receive(0.001)
      process.send(1, depth .. " " .. reason)
    end,
  })
  if depth == 3 then return process.send(1, "ready"), process.receive() end
  call(coroutine.wrap(function() nest(depth + 1, call) end))
end
for _, call in ipairs { pcall, function(body) string.gsub("x", "x", body) end } do
  pid = process.spawn(nest, 1, call)
  check.equal(process.receive(), "ready")
  process.kill(pid, "stop")
  check.values(process.join(pid))(false, "stop")
  for depth = 3, 1, -1 do check.equal(process.receive(0), depth .. " stop") end
end

-- Handlers that never end cannot outlast a kill, even if the process had ended by itself.
local ended = process.spawn(function()
  kept = setmetatable({}, { __gc = function() process.send(1, "stuck") process.receive() end })
  return "result"
end)
check.equal(process.receive(), "stuck")
check.equal(process.kill(ended), false)
local path = os.tmpname()
pid = process.spawn(function()
  local log = assert(io.open(path, "w")):write "flushed"
  kept = setmetatable({ log }, { __gc = function() process.send(1, "too late") end })
  local _ <close> = setmetatable({}, { __close = function() process.send(1, "too late") end })
  local _ <close> = setmetatable({}, { __close = function() while true do end end })
  process.kill(process.self())
end)
check.values(process.join(pid))(false, "killed")
check.values(process.join(ended))(true, "result")

-- Its files are closed all the same, soon after, but no more of its Lua code runs.
local log <close> = assert(io.open(path))
while log:seek "end" == 0 do check.equal(process.receive(0.01), nil) end
check.equal(log:seek "end", #"flushed")
check.equal(process.receive(0), nil)
os.remove(path)

-- The debug library finds the function that starts a process, and calling it does no harm.
local _, start, handler = process.join(process.spawn(function()
  check.raises("already started", debug.getinfo(2, "f").func)
  return debug.getinfo(2, "f").func, (select(2, debug.getlocal(2, 1)))
end))
check.raises("already started", start)
check.equal(handler("error"), "error")

-- Processes kill, link and wait for one another from random places. Each one ends with its result or
-- the reason for its kill, and none closes a variable twice.
local check, process = require "check", require "process"

local function body(seed)
  local _ <close> = setmetatable({}, { __close = function() process.send(1, "closed") end })
  math.randomseed(seed)
  local random, act = math.random, nil
  local function other() return math.max(2, process.self() + random(-15, 15)) end
  local function closing() return setmetatable({}, { __close = function() act() end }) end
  local actions = {
    function() process.send(other(), { 1, "x", {} }) end,
    function() process.receive(random() * 0.001) end,
    function() process.receive(0.0003, function() return random(3) == 1 end) end,
    function() process.sleep(random(0, 1) * 0.0002) end,
    function() if random(6) == 1 then process.kill(other(), "shot") end end,
    function() pcall(process.link, other()) end,
    function() process.unlink(other()) end,
    function() pcall(process.monitor, other()) end,
    function() pcall(process.join, other(), 0.001) end,
    function() for _ = 1, random(30000) do end end,
    function() coroutine.wrap(act)() end,
    function() string.gsub("x", "x", act) end,
    function() table.sort({ 1, 2 }, act) end,
    function() xpcall(error, act) end,
    function() local _ <close> = closing() act() end,
    function() setmetatable({}, { __gc = act }) collectgarbage() end,
    function()
      local suspended = coroutine.create(function() local _ <close> = closing() coroutine.yield() end)
      coroutine.resume(suspended)
      coroutine.close(suspended)
    end,
    function()
      debug.sethook(function() debug.sethook() act() end, "", 5)
      for _ = 1, 20 do end
    end,
  }
  function act() actions[random(#actions)]() end
  for _ = 1, 30 do act() end
  return "done"
end

local closed, killed = {}, 0
for round = 1, 6 do
  local pids = {}
  for i = 1, 30 do pids[i] = process.spawn(body, round * 100 + i) end
  for _, pid in ipairs(pids) do
    local is_normal, result = process.join(pid)
    check.equal(result, is_normal and "done" or "shot")
    for message, sender in function() return process.receive(0) end do
      check.values(message, closed[sender])("closed", nil)
      closed[sender] = true
    end
    assert(closed[pid] or not is_normal)
    killed = killed + (is_normal and 0 or 1)
  end
end
assert(killed > 0)

-- A match picks one message, and leaves the others in their order.
local check, process = require "check", require "process"

local function queue(...)
  for _, value in ipairs { ... } do process.send(1, value) end
end
local receive = process.receive
local function drain()
  local value = receive(0)
  if value ~= nil then return value, drain() end
end

queue(1, 2, 3, 4, 5)
check.values(receive(nil, function(value, sender) return value == 4 and sender == 1 end))(4, 1)
check.values(receive(0, function(value) return value % 2 == 0 end))(2, 1)
check.values(receive(0.002, function() end))(nil, "timeout")
check.raises("bad match", receive, 0, function() error("bad match") end)
check.values(drain())(1, 3, 5)

-- A waiting receive shows each message to its match once, and the match sees what is returned.
local seen = {}
process.spawn(function()
  for i = 1, 4 do
    process.sleep(0.001)
    process.send(1, { number = i })
  end
end)
local last = receive(nil, function(value)
  seen[#seen + 1] = value
  return value.number == 4
end)
check.values(#seen, last)(4, seen[4])
check.values(drain())(seen[1], seen[2], seen[3])

-- A match may yield, and may receive. No message is returned twice.
queue("a", "b", "c")
local picker = coroutine.wrap(function() return receive(0, coroutine.yield) end)
check.values(picker())("a", 1)
check.values(receive())("a", 1)
check.values(picker(true))("b", 1)
check.values(picker(false))("c", 1)
check.values(picker(true))("c", 1)
check.values(drain())("b")

-- Messages that keep coming do not put a timeout off.
queue(1)
check.values(receive(0.005, function() queue(1) end))(nil, "timeout")

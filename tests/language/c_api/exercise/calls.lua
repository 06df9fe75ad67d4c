local c = require "exercise"

local function same(...) return ... end
local function handler(message) return "handled " .. tostring(message) end

for wanted = -1, 3 do print(c.call(wanted, same, "a", "b")) end
print(c.call(1, setmetatable({}, { __call = function(_, x) return x end }), "called"))
print(pcall(c.call, 1, nil))
print(c.protected_call(nil, same, 1, 2))
print(c.protected_call(nil, error, "plain"))
print(c.protected_call(handler, function() c.call(0, c.call, 0, c.complain) end))
print(c.protected_call(handler, function() c.complain() end))
print(c.protected_call(nil, c.raise, c) == c)
c.protected_call(error, error, "again")
local function recurse() return (c.call(1, recurse)) end
print(select(2, pcall(recurse)):match "stack overflow")

-- Resumes `body` until it ends.
local function run(body, ...)
  local thread = coroutine.create(body)
  print(coroutine.resume(thread, ...))
  for step = 1, math.huge do
    if coroutine.status(thread) == "dead" then break end
    collectgarbage()
    print(coroutine.resume(thread, "step", step))
  end
end

local function yield_then_fail() error(coroutine.yield "first", 0) end
local function via_child()
  return coroutine.wrap(function() return c.call_and_continue(coroutine.yield, "inner") end)()
end
for _, callee in ipairs { same, coroutine.yield, error, yield_then_fail, c.yield, via_child } do
  run(c.call_and_continue, callee, "x", "y")
  run(c.protect_and_continue, nil, callee, "x")
  run(function() return select(2, c.protect_and_continue(handler, callee, "x")) end)
  run(c.protect_and_continue, nil, c.call_and_continue, c.call_and_continue, callee, "x")
  run(c.call, 1, c.call_and_continue, callee, "x")
  print(c.protect_and_continue(nil, callee, "x"))
end
run(c.raise_after_protecting, same)
run(c.countdown, 3)
run(function() return setmetatable({}, { __index = c.yield }).key .. "!" end)
print(pcall(c.yield, 1))

-- Random nests of the ways to call, around a body that yields and may fail.
local seed = 7
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 65536 % limit + 1
end
local ways = {
  c.call_and_continue, pcall,
  function(f) return c.protect_and_continue(nil, f) end,
  function(f) return select("#", coroutine.wrap(f)()) end,
  function(f) return c.drive(f) end,
  function(f) f() return f() end,
}
for _ = 1, 60 do
  local fails = random(3) == 1
  local body = function()
    coroutine.yield "deep"
    return fails and error("deep failure", 0) or "deep result"
  end
  for _ = 1, random(4) do
    local way, inner = ways[random(#ways)], body
    body = function() return "level", way(inner) end
  end
  run(body)
end

c.drive(function(x) return coroutine.yield(x, coroutine.yield()) end)
c.drive(function() return c.countdown(2) end)
c.drive(function() return c.call_and_continue(coroutine.yield, "a", "b") end)
c.drive(yield_then_fail)
print(c.resume(coroutine.running()))
run(function() return c.resume(coroutine.running()) end)
print(c.call_elsewhere(function() return "elsewhere" end))
print(c.call_elsewhere(c.complain))

local function closable(name, action)
  return setmetatable({}, { __close = function(_, problem)
    print("closing", name, problem)
    if action then action(name, 0) end
  end })
end
print(c.close_slots(closable "a", closable "b", closable "c", closable "d"))
print(pcall(c.close_slots, closable "a", closable("b", error), false, nil))
run(c.close_slots, closable("a", coroutine.yield), closable("b", coroutine.yield), nil, nil)
print(pcall(c.close_on_error, closable "e"))
print(pcall(c.close_on_error, 1))
for _, action in ipairs { same, error } do
  local thread = coroutine.create(function()
    local _ <close> = closable("pending", action)
    coroutine.yield()
  end)
  coroutine.resume(thread)
  c.close_thread(thread)
  print(coroutine.status(thread))
end
print "done"

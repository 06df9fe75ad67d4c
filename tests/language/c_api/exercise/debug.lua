local c = require "exercise"
local CALL, RETURN, LINE, COUNT = 1, 2, 4, 8

local object = {}
function object:method(a, b) return (c.walk()) end
local function tail() return object:method() end
print(load("local f = ... return (f())")(tail))
local thread = coroutine.create(function(x) coroutine.yield(x) end)
coroutine.resume(thread)
print(c.walk(thread))

local function sum(first, second)
  local total = first + second
  return total
end
local same, lines = c.function_info(sum)
print(same == sum, lines[12], lines[13], lines[14])
print(select(2, c.function_info(print)))
c.function_info(load(string.dump(sum, true)))

local function with_locals(a, ...)
  local b, last = "b", "last"
  c.locals()
  return a, b, last
end
print(with_locals(1, "x", "y"))

local one, two, three = 1, 2, 3
local function getter() return one, two end
local function other() return three end
c.upvalues(getter, other)
print(one, other())
c.upvalues(c.appender(1, 2), other)

local function work(n)
  local total = sum(n, 1)
  total = total + math.abs(-1)
  return sum(total, 1)
end
thread = coroutine.create(work)
c.set_hook(thread, "report", CALL | RETURN | LINE)
print(debug.gethook(thread))
print(coroutine.resume(thread, 1))
c.set_hook(thread, "none", LINE)

thread = coroutine.create(function() while true do end end)
c.set_hook(thread, "fail", COUNT, 100)
print(coroutine.resume(thread))

-- A hook that yields, also under a C function that has a continuation.
for _, body in ipairs { work, function(n) return c.call_and_continue(work, n) end } do
  thread = coroutine.create(body)
  c.set_hook(thread, "pause", LINE)
  repeat print(coroutine.resume(thread, 5, "dropped")) until coroutine.status(thread) == "dead"
end
thread = coroutine.create(function()
  local total = 0
  for i = 1, 300 do total = total + select("#", table.unpack { i, i }) end
  return total
end)
c.set_hook(thread, "pause", COUNT, 1)
local pauses, result = 0
repeat pauses, result = pauses + 1, select(2, coroutine.resume(thread)) until result
print(result, pauses > 300)

local seen = {}
debug.sethook(function(_, line) seen[#seen + 1] = line end, "l")
c.unhooked(function() work(1) end)
local hook = debug.gethook()
debug.sethook()
print(type(hook), table.concat(seen, " "))
print "done"

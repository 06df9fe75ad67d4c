-- A minor collection treats a large string that only a stack holds apart from other objects. It must
-- last for as long as anything holds it, wherever it moves to.

collectgarbage("generational")
local function large(byte) return string.rep(byte, 2000) end
local function collect()
  for _ = 1, 3 do
    large("-")
    collectgarbage("step")
  end
end

local old = {}
collectgarbage()

local on_stack, stored, captured = large("a"), large("b"), large("c")
local suspended = coroutine.wrap(function(text)
  coroutine.yield()
  return text
end)
suspended(large("d"))
collect()
old.field, stored = stored, nil
local read
do
  local copy = captured
  read, captured = function() return copy end, nil
  collect()
end
collect()
assert(on_stack == large("a") and old.field == large("b"))
assert(read() == large("c") and suspended() == large("d"))

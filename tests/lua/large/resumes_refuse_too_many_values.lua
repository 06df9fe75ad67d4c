local check = require "check"

local function many() return table.unpack({}, 1, 600000) end
-- Calls `action` while more than half of the stack is taken.
local function crowded(action)
  return table.unpack((function(...) return (table.pack(action())) end)(many()))
end

check.values(crowded(function() return coroutine.resume(coroutine.create(many)) end))(false, "too many results to resume")
check.raises("too many results to resume", crowded, coroutine.wrap(many))

local waiting = coroutine.create(crowded)
check.equal(coroutine.resume(waiting, coroutine.yield), true)
check.values(coroutine.resume(waiting, many()))(false, "too many arguments to resume")
check.values(coroutine.resume(waiting, "few"))(true, "few")

local wrapped = coroutine.wrap(crowded)
wrapped(coroutine.yield)
check.raises("too many arguments to resume", function() wrapped(many()) end)

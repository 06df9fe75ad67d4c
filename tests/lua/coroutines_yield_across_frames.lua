local check = require "check"
local values, yield = check.values, coroutine.yield

-- Answers each yield with the next reply, and returns what was yielded, then the results.
local function drive(body, ...)
  local co, log, replies = coroutine.create(body), check.log(), { ... }
  local function step(ok, ...)
    assert(ok, ...)
    if coroutine.status(co) == "dead" then return log(), ... end
    log(...)
    return step(coroutine.resume(co, table.remove(replies, 1)))
  end
  return step(coroutine.resume(co))
end

values(drive(function() return pcall(function() return yield "in" + 1 end) end, 1))("in", true, 2)
values(drive(function() return pcall(pcall, function() error(yield "in", 0) end) end, "late"))("in", true, false, "late")
values(drive(function() return xpcall(function() error(yield "in") end, math.abs) end, -1))("in", false, 1)

local meta = {}
for event in ("add unm concat len lt le eq index newindex call close"):gmatch("%a+") do
  meta["__" .. event] = function() return yield(event) end
end
local a, b = setmetatable({}, meta), setmetatable({}, meta)
values(drive(function() return a + 1, -a, #a, a.key, (a()) end, 1, 2, 3, 4, 5))("add unm len index call", 1, 2, 3, 4, 5)
values(drive(function() return "<" .. a .. "|" .. b .. ">" end, "1", "2"))("concat concat", "<2")
values(drive(function() return a < b, a >= b, a ~= b end, 1, false, 1))("lt le eq", true, false, false)
values(drive(function() if a < b then return "less" end a.key = 1 return "more" end, false))("lt newindex", "more")
values(drive(function(...) local x <close> = a return 1, nil, ... end))("close", 1, nil)
values(drive(function() return pcall(function() local x <close> = a error("kept", 0) end) end))("close", false, "kept")
values(drive(function() local sum = 0 for n in yield, "next" do sum = sum + n end return sum end, 1, 2))("next next next", 3)

for _, body in ipairs {
  function() table.sort({ 1, 2 }, yield) end,
  function() ("x"):gsub(".", yield) end,
  function() tostring(setmetatable({}, { __tostring = yield })) end,
} do
  check.raises("attempt to yield across a C-call boundary", coroutine.wrap(body))
end

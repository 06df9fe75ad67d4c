local check = require "check"
local values = check.values

local object = {}
values(pcall(error, object))(false, object)
values(pcall(error))(false, nil)
values(pcall(error, 42))(false, 42)
values(pcall(pcall, error, "inner"))(true, false, "inner")

local raise = load("local function fail(level)\n error('oops', level)\n end\n fail(...)", "=source")
values(pcall(raise, 0))(false, "oops")
values(pcall(raise, 1))(false, "source:2: oops")
values(pcall(raise, 2))(false, "source:4: oops")
values(pcall(raise, 3))(false, "oops")

values(assert(1, nil, 3))(1, nil, 3)
values(pcall(assert, false))(false, "assertion failed!")
values(pcall(assert, nil, object))(false, object)
values(pcall(assert, nil, "plain"))(false, "plain")
check.raises("value expected", assert)
check.raises("value expected", pcall)

-- The handler runs where the error was raised, and only for its own call.
values(xpcall(math.max, error, 1, 2))(true, 2)
values(xpcall(raise, function() return debug.getinfo(3, "l").currentline, "dropped" end, 1))(false, 2)
values(xpcall(function() return pcall(error, "caught") end, function() return "handled" end))(true, false, "caught")
values(xpcall(nil, function() return "handled" end))(false, "handled")
values(xpcall(error, function(n) if n < 3 then error(n + 1) end return "after " .. n end, 1))(false, "after 3")
check.raises("function expected", xpcall, print)

do -- A message handler leaves the registers of the function that failed alone.
  local closed
  local function fails(...)
    local kept <close> = setmetatable({}, { __close = function() closed = true end })
    for _ = ..., 1 do end
  end
  assert(not xpcall(fails, function() local a, b, c, d, e, f, g, h = 1, 2, 3, 4, 5, 6, 7, 8 end))
  assert(closed)
  assert(not xpcall(function(...) for _ = ..., 1 do end end, tostring))
  assert(not pcall(coroutine.wrap(function(_, ...) for _ = 1, 2, print do end end), 1))
  assert(not pcall(coroutine.wrap(function(_, ...) for _ = 1, 2, 0 do end end), 1))
end

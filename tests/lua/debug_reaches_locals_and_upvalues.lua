local check = require "check"
local values = check.values

local function sample(first, ...)
  do local ended = 0 end
  local second = 2
  values(debug.getlocal(1, 1))("first", 1)
  values(debug.getlocal(1, -1))("(vararg)", "extra")
  values(debug.getlocal(1, -2))(nil)
  values(debug.setlocal(1, 2, "set"), debug.setlocal(1, -1, "too"), debug.setlocal(1, 100, 0))("second", "(vararg)", nil)
  return second, ...
end
values(sample(1, "extra"))("set", "too")
values(debug.getlocal(sample, 1), debug.getlocal(sample, 2))("first", nil)
check.raises("level out of range", debug.getlocal, 100, 1)

local co = coroutine.create(function(held) coroutine.yield() return held end)
coroutine.resume(co, "old")
values(debug.getlocal(co, 1, 1))("held", "old")
debug.setlocal(co, 1, 1, "new")
values(coroutine.resume(co))(true, "new")

local a, b = 1, 2
local function get_a() return a end
local function get_b() return b end
values(debug.getupvalue(get_a, 1))("a", 1)
values(debug.getupvalue(get_a, 2))()
values(debug.setupvalue(get_a, 1, 10), get_a(), debug.upvalueid(get_a, 1) == debug.upvalueid(get_b, 1))("a", 10, false)
debug.upvaluejoin(get_a, 1, get_b, 1)
b = 20
values(get_a(), a, debug.upvalueid(get_a, 1))(20, 10, debug.upvalueid(get_b, 1))

values(debug.getregistry()[2], debug.getregistry()._LOADED)(_G, package.loaded)
values(debug.getmetatable(setmetatable({}, { __metatable = 1 })).__metatable)(1)
values(debug.getuservalue(1), debug.setuservalue(io.stdout, 1, 5))(nil, nil)

local check = require "check"
local values = check.values
local min, max = math.mininteger, math.maxinteger

values(math.type(1), math.type(1.0), math.type "1")("integer", "float", nil)
values(math.floor(-1.5), math.ceil(-1.5), math.floor(max), math.floor(1e100), math.ceil "2.5")(-2, -1, max, 1e100, 3)
values(math.abs(-3), math.abs(-0.0), math.abs(min))(3, 0.0, min)
values(math.max(1, 2.5, 2), math.min(1.0, 1), math.max(1, 1.0))(2.5, 1.0, 1)
values(math.fmod(-7, 2), math.fmod(7, -2), math.fmod(-7.5, 2), math.fmod(min, -1))(-1, 1, -1.5, 0)
values(math.modf(-2.5))(-2, -0.5)
values(math.modf(math.huge))(math.huge, 0.0)
values(math.tointeger(3.0), math.tointeger(3.5), math.tointeger(2.0 ^ 63))(3, nil, nil)
values(math.ult(1, -1), math.ult(-1, 1))(true, false)
values(math.sqrt(16), math.exp(0), math.log(1), math.log(8, 2), math.log(1000, 10))(4.0, 1.0, 0.0, 3.0, 3.0)
values(math.sin(0), math.cos(0), math.tan(0), math.asin(1), math.acos(1))(0.0, 1.0, 0.0, math.pi / 2, 0.0)
values(math.atan(1), math.atan(0, -1), math.deg(math.pi), math.rad(180))(math.pi / 4, math.pi, 180.0, math.pi)

local function draw() return math.random(), math.random(10), math.random(-3, 3), math.random(0) end
values(math.randomseed(1, 2))(1, 2)
local first = values(draw())
math.randomseed(1, 2)
first(draw())
local seen = {}
for _ = 1, 200 do
  local fraction = math.random()
  assert(0 <= fraction and fraction < 1)
  seen[math.random(3)] = true
end
values(seen[0], seen[1], seen[2], seen[3], seen[4], math.random(max, max))(nil, true, true, true, nil, max)

check.raises("interval is empty", math.random, 2, 1)
check.raises("wrong number of arguments", math.random, 1, 2, 3)
check.raises("bad argument #2 to 'math.fmod' (zero)", math.fmod, 1, 0)
check.raises("bad argument #1 to 'math.max'", math.max)

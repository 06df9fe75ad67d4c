-- The numbers are those of PUC Lua, so seeded programs print the same.
local check = require "check"

check.values(math.randomseed(42))(42, 0)
check.values(math.random(0), math.random(100), math.random(-5, 5), math.random())(
  -1276290044721465627, 50, 0, 0x1.3c110ea35f10ap-1)
check.values(math.randomseed(-1, 7))(-1, 7)
check.values(math.random(math.mininteger, math.maxinteger), math.random(3, 3), math.random(1 << 40))(
  -2887163089712965516, 3, 891673649522)

-- A call that takes another way, through a conversion or pcall, draws the same numbers.
local function draw(random)
  math.randomseed(5)
  local numbers = {}
  for i = 1, 40 do numbers[i] = random(i) end
  return table.concat(numbers, " ")
end
local direct = draw(function(i) return (math.random(i)) end)
check.equal(draw(function(i) return math.random(i + 0.0) end), direct)
check.equal(draw(function(i) return select(2, pcall(math.random, 1, i)) end), direct)

-- The seed that was chosen can be used again.
local first, second = math.randomseed()
local number = math.random(0)
math.randomseed(first, second)
check.equal(math.random(0), number)

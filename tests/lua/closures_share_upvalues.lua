local check = require "check"
local values = check.values

local function account(balance)
  return function(amount) balance = balance + amount end, function() return balance end
end
local deposit, balance = account(10)
local _, other = account(0)
deposit(5)
values(balance(), other())(15, 0)

-- Each round of each kind of loop has its own locals, however it is left.
local getters = {}
local function keep(getter) getters[#getters + 1] = getter end
for i = 1, 2 do keep(function() return i end) end
for _, word in ipairs { "a", "b" } do keep(function() return word end) end
while true do
  local size = #getters
  keep(function() return size end)
  if size == 5 then break end
end
repeat
  local size = #getters
  keep(function() return size end)
until size == 7
pcall(function()
  local message = "kept"
  keep(function() return message end)
  error()
end)
for i, getter in ipairs(getters) do getters[i] = getter() end
values(table.unpack(getters))(1, 2, "a", "b", 4, 5, 6, 7, "kept")

-- An open upvalue follows its variable when the stack grows.
local count = 0
local function descend(depth)
  count = count + 1
  if depth > 0 then descend(depth - 1) end
end
descend(500)
values(count)(501)

local function nest(a) return function(b) return function(c) a = a + 1 return a + b + c end end end
local middle = nest(100)
values(middle(10)(1), middle(20)(2))(112, 124)

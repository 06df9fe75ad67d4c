local check = require "check"
local log = check.log()

local function squares(limit, n)
  if n < limit then return n + 1, (n + 1) * (n + 1) end
end
for n, square, extra in squares, 3, 0 do log(n .. ":" .. square .. ":" .. tostring(extra)) end
check.equal(log(), "1:1:nil 2:4:nil 3:9:nil")

-- Only nil ends a loop.
local results = { false, 0 }
for value in function() return table.remove(results, 1) end do log(value) end
check.equal(log(), "false 0")

for _, value in ipairs { 1, false, nil, 4 } do log(value) end
for _, value in ipairs(setmetatable({ "a" }, { __index = { nil, "b" } })) do log(value) end
for n in pairs(setmetatable({}, { __pairs = function() return squares, 2, 0 end })) do log(n) end
for n in setmetatable({}, { __call = function(_, ...) return squares(...) end }), 1, 0 do log(n) end
check.equal(log(), "1 false a b 1 2 1")

-- One loop, run with different iterators.
for _, iterate in ipairs { ipairs, pairs, function() return squares, 1, 0 end, ipairs } do
  for _, value in iterate { "x" } do log(value) end
end
check.equal(log(), "x x 1 x")

check.fails("for _ in 5 do end", "attempt to call a number value")
check.fails("for _ in pairs(nil) do end", "(table expected, got nil)")
check.fails("for _ in next, 5 do end", "bad argument #1 to 'for iterator' (table expected, got number)")

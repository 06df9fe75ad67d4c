-- Calls into c_api.c: plain arguments, table access, methods and metamethods, buffers and callbacks.

local c = require "c_api"

local function double(n) return 2 * n end
local numbers, counter, sum = { 1, 2, 3, 4, 5, 6, 7, 8 }, c.counter(), 0
for i = 1, 500000 do
  sum = c.add(c.add(sum, i), 1) % 1000003
  sum = sum + c.total(numbers) + c.area(c.rectangle(i % 10, 3)) + c.apply(double, i) + #c.twice("ab")
  sum = sum + counter:bump(1) + (counter + 1) - #counter
end
print(sum, counter:bump(0))

-- Among 400,000 strings, about eighteen pairs have the same 32-bit hash.
local check = require "check"

local numbers = {}
for i = 1, 400000 do numbers["key" .. i] = i end
for i = 1, 400000 do check.equal(numbers["key" .. i], i) end

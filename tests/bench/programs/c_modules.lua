-- Debian's prebuilt cjson and LPeg, which build and read Lua values through the C API.

local cjson, lpeg = require "cjson", require "lpeg"

local rows, records = {}, {}
for i = 1, 1000 do
  rows[i] = ("%d,item %d,%d,north"):format(i, i, i * 3)
  records[i] = { id = i, name = "item " .. i, sizes = { i, i + 1, i + 2 }, sold = i % 2 == 0 }
end
local csv = table.concat(rows, "\n")
local field = lpeg.R("09") ^ 1 / tonumber + lpeg.C((1 - lpeg.S(",\n")) ^ 0)
local row = lpeg.Ct(field * ("," * field) ^ 0)
local sheet = lpeg.Ct(row * ("\n" * row) ^ 0)

local sum = 0
for round = 1, 120 do
  sum = sum + cjson.decode(cjson.encode(records))[round].sizes[3] + sheet:match(csv)[round][3]
end
print(sum)

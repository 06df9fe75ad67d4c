local check = require "check"

-- More constants than an operand can name, and jumps across all of them.
local lines = { "local t, sum = {}, 0 for round = 1, 2 do if round == 2 then" }
for i = 1, 20000 do lines[#lines + 1] = ("t.key%d = %d.5"):format(i, i) end
lines[#lines + 1] = "end sum = sum + 0.25 end function t:last() return self.key20000 end"
lines[#lines + 1] = "if ... then t:absent() end return t:last() + sum, t.key1 == 1.5"
local chunk = assert(load(table.concat(lines, "\n"), "=source"))
check.values(chunk())(20001.0, true)
check.values(load(string.dump(chunk))())(20001.0, true)
check.raises("source:20003: attempt to call a nil value", chunk, true)

local items = {}
for i = 1, 140000 do items[i] = ("'s%d'"):format(i) end
local list = assert(load("return {" .. table.concat(items, ",") .. "}"))()
check.values(#list, list[140000])(140000, "s140000")
check.equal(load("local n = 1 return n" .. (" + n"):rep(50000))(), 50001)

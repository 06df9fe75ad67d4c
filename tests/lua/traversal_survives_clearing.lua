local check = require "check"

local t = {}
for i = 1, 20 do t[i], t["key" .. i], t[{}] = i, i, i end

local total = 0
for key, value in pairs(t) do t[key], total = value * 2, total + value end
check.equal(total, 630)

total = 0
for key, value in pairs(t) do
  t[key], total = nil, total + value
  collectgarbage()
end
check.values(total, next(t))(1260, nil)

local order = {}
for _, value in pairs { "a", "b", "c" } do order[#order + 1] = value end
check.equal(table.concat(order), "abc")
check.values(pairs(t))(next, t, nil)
check.raises("invalid key to 'next'", next, { a = 1 }, "absent")

local check = require "check"
local values = check.values

local a, b, c = 1, 2
values(a, b, c)(1, 2, nil)
a, b = b, a
values(a, b)(2, 1)

local i, list = 1, {}
i, list[i] = i + 1, "first"
list[i], i = "second", i + 1
values(i, list[1], list[2])(3, "first", "second")

local old = list
list.name, list = "old", {}
values(old.name, list.name)("old", nil)

local calls = 0
local function three() calls = calls + 1 return 1, 2, 3 end
a, b, c = three(), 10
values(a, b, c)(1, 10, nil)
a, b, c = 0, three()
values(a, b, c)(0, 1, 2)
a = 5, three()
values(a, calls)(5, 3)

local x = 1
do
  local x = x + 1
  values(x)(2)
end
x = { x, x + 1 }
values(x[1], x[2])(1, 2)

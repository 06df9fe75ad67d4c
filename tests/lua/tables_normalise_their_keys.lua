local check = require "check"
local values = check.values

local t = { [1.0] = "one", [2 ^ 53] = "big", [0.5] = "half", [-0.0] = "zero", [true] = "yes", ["1"] = "text" }
values(t[1], t[1 << 53], t[0.5], t[0], t[true], t["1"], t[0 / 0], t[nil])("one", "big", "half", "zero", "yes", "text", nil, nil)
values(next { [3.0] = true })(3, true)
t[("k"):rep(200)], t[print], t[t], t[math.mininteger] = 1, 2, 3, 4
values(t[("kk"):rep(100)], t[print], t[t], t[-2.0 ^ 63])(1, 2, 3, 4)

check.fails("local t = {} t[nil] = 1", "index is nil")
check.fails("local t = {} t[0/0] = 1", "index is NaN")
check.fails("return { [nil] = 1 }", "index is nil")

values(({ [1] = "keyed", "listed" })[1], ({ a = 1, a = 2 }).a, #{ 1, 2; 3, })("listed", 2, 3)
local long = load("return {" .. ("7,"):rep(300) .. "...}")(8, 9)
values(#long, long[300], long[302])(302, 7, 9)

local list = {}
for i = 40, 1, -1 do list[i] = i end
values(#list)(40)
for i = 40, 11, -1 do list[i] = nil end
values(#list, #{}, #{ nil }, #{ 1, nil, 3 }, #{ n = 1 })(10, 0, 0, 3, 0)

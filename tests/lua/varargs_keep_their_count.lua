local check = require "check"
local values = check.values
local function all(...) return ... end
local function rest(_, _, ...) return ... end

values(all())()
values(all(nil, nil))(nil, nil)
values((all(1, 2)))(1)
values((all()))(nil)
values(all(1, 2), all(3, 4))(1, 3, 4)
values(rest(1))()
values(rest(1, 2, 3, nil))(3, nil)
values(#{ all(1, 2), all(1, 2) }, #{ all(1, 2), key = 1 })(3, 1)
values(select("#"), select("#", nil, nil), select(2, "a", "b", "c"))(0, 2, "b", "c")
values(select(-1, "a", "b"))("b")
values(select(5, "a"))()
values((function(...) local a, b, c = ... return c, b, a end)(1, 2))(nil, 2, 1)
values(load("return ...")(1, nil))(1, nil)
values(select("#", all(table.unpack({}, 1, 1000))))(1000)

check.raises("index out of range", select, 0)
check.raises("index out of range", select, -2, "a")
check.rejects("local function f() return ... end", "cannot use '...' outside a vararg function")
